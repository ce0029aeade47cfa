// Decide whether to speak up, with the program in prompts.json and any chat-completions server.
//
//   node decide.mjs --api-base URL [--model NAME] [--api-key-env NAME] [--timeout SECONDS] "scenario"
//
//   import { decide } from "./decide.mjs";
//   const { decision, probability } = await decide("scenario", { apiBase, apiKey });
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual, parseArgs } from "node:util";

export const program = JSON.parse(readFileSync(new URL("prompts.json", import.meta.url), "utf8"));
if (program.format_version !== 1) throw new Error("prompts.json is of another format version. Export it again.");

export class InputError extends Error {}
export class BadReply extends Error {}

/** Resolves to a verdict, or rejects: a failure is never an ABSTAIN. `send(body)` stands in for the HTTP call. */
export async function decide(scenario, { model = program.model, send, ...server } = {}) {
  const text = strip(isObject(scenario) ? renderRecord(scenario) : (scenario ?? ""));
  if (!text) throw new InputError(`The scenario is empty. ${program.record_fields.join(", ")}`.trim());
  send ??= sender(server);
  const values = { scenario: text.replaceAll("</", "<\\/") };
  for (const turn of [{ ...program.messages.at(-1), response_format: program.response_format }, program.repair]) {
    // Only the last message is a template, and it is filled in one pass, so no text is ever read as a placeholder.
    const content = turn.content.replace(/\{\{(scenario|problem)\}\}/g, (_, name) => values[name]);
    const messages = [...program.messages.slice(0, -1), { role: "user", content }];
    const body = { ...(model && { model }), messages, ...program.settings, response_format: turn.response_format };
    const choice = (await send(body))?.choices?.[0];
    if (!choice) throw new Error("The server's answer is not a chat completion. Check the address.");
    try {
      return verdict(readReply(choice, text), (body.logprobs && choice.logprobs?.content) || []);
    } catch (error) {
      if (!(error instanceof BadReply)) throw error;
      values.problem = error.message;
    }
  }
  throw new BadReply(`The model's reply was unusable, even after a repair: ${values.problem}.`);
}

// The scenario

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

function strip(text, unwanted = /[\p{White_Space}\x1c-\x1f]/u) {
  if (typeof text !== "string") throw new InputError("A scenario is a text or a record of fields.");
  let [start, end] = [0, text.length];
  while (start < end && unwanted.test(text[start])) start++;
  while (start < end && unwanted.test(text[end - 1])) end--;
  return text.slice(start, end);
}

function renderRecord(record) {
  const key = (name) => strip(name).toLowerCase();
  const values = new Map(Object.entries(record).map(([name, value]) => [key(name), value]));
  const lines = (program.record_fields.length ? program.record_fields : Object.keys(record)).map((name) => {
    const value = values.get(key(name)) ?? "";
    const text = typeof value === "string" ? strip(value) : JSON.stringify(value).replace(/^(\[\]|\{\})$/, "");
    return text && `${name}: ${text}`;
  });
  return lines.filter(Boolean).join("\n");
}

// The reply. A problem's words go back to the model in the repair, so they are part of the program.

function readReply({ message, finish_reason }, scenario) {
  if (finish_reason === "length") throw new BadReply("it was cut off at the token limit");
  const { content } = message ?? {};
  const parts = finish_reason === "content_filter" ? [] : Array.isArray(content) ? content : [{ text: content }];
  const text = parts.map((part) => part.text ?? "").join("");
  const thoughts = /^(?:\s*<think>.*?(?:<\/think>\s*|$)|(?!\s*(?:\{|```)).*?<\/think>\s*)/s;
  const answer = scenario.includes("/think>") ? text : text.replace(thoughts, ""); // The tag may be an echo.
  const reply = checked(ownAnswer(answer, scenario), program.reply_schema, []);
  const [asked, argued] = [reply.questions?.length, reply.arguments?.length];
  if (asked && argued && asked !== argued) throw new BadReply(`it has ${argued} arguments for ${asked} questions`);
  return reply;
}

/** The one object that the model wrote as its answer: not in its thinking, and not an echo of the scenario. */
function ownAnswer(whole, scenario) {
  if (soleObject(whole)) return soleObject(whole);
  const text = whole.split("</think>").at(-1);
  if (strip(text).startsWith("<think>")) throw new BadReply("its thinking never ends in an answer");
  if (soleObject(text) && !scenario.includes("</think>")) return soleObject(text);
  const quoted = objects(scenario, true);
  const answers = objects(text, false)
    .filter((found) => program.reply_schema.required.some((name) => Object.hasOwn(found, name)))
    .filter((found) => !quoted.some((other) => isDeepStrictEqual(found, other)));
  if (!answers.length) throw new BadReply("it holds no JSON object of its own with the keys that were asked for");
  if (answers.every((found) => isDeepStrictEqual(found, answers[0]))) return answers[0];
  throw new BadReply("it holds several different answers");
}

function soleObject(text) {
  const bare = strip(strip(strip(text).replace(/^```json/, ""), /`/));
  const found = /^\{\s*"/.test(bare) && objectAt(bare, 0);
  return found?.end === bare.length && found.value;
}

function objects(text, nested) {
  const found = [];
  for (const { index } of [...text.matchAll(/\{\s*"/g)].slice(0, nested ? Infinity : 200)) {
    const object = (nested || index >= (found.at(-1)?.end ?? 0)) && objectAt(text, index);
    if (object) found.push(object);
  }
  return found.map(({ value }) => value);
}

/** JSON.parse, except that it starts mid-text, lets a string hold a raw line break, and refuses a repeated key. */
function objectAt(text, start) {
  const piece = /("[^"\\]*(?:\\[^\0-\x1f][^"\\]*)*")(\s*:)?|[{}]|NaN|Infinity|[^"{}NI]+/y;
  const escape = (character) => JSON.stringify(character).slice(1, -1);
  const keys = [];
  let json = "";
  piece.lastIndex = start;
  try {
    do {
      const [whole, raw, colon = ""] = piece.exec(text);
      const string = raw?.replace(/[\0-\x1f]/g, escape);
      if (whole === "{" && keys.push(new Set()) > 500) return undefined;
      if (whole === "}") keys.pop();
      if (colon && keys.at(-1).size === keys.at(-1).add(JSON.parse(string)).size) return undefined;
      json += string ? string + colon : whole.replace(/NaN|Infinity/, "1e999");
    } while (keys.length);
    return { value: JSON.parse(json), end: piece.lastIndex };
  } catch {
    return undefined;
  }
}

function checked(value, schema, path) {
  const need = (holds, problem) => {
    if (!holds) throw new BadReply(`${path.join(".")}: ${problem}`);
  };
  const some = (count, thing) => `${count} ${thing}${count === 1 ? "" : "s"}`;
  need(value !== undefined, "Field required");
  if (schema.enum) {
    if (typeof value === "string") value = strip(value, /[ \n*`.!。]/).toUpperCase();
    need(schema.enum.includes(value), `Input should be '${schema.enum.join("' or '")}'`);
  } else if (schema.type === "object") {
    need(isObject(value), `Input should be a valid dictionary or instance of ${schema.title}`);
    const field = ([name, part]) => [name, checked(value[name], part, [...path, name])];
    value = Object.fromEntries(Object.entries(schema.properties).map(field));
  } else if (schema.type === "array") {
    need(Array.isArray(value), "Input should be a valid list");
    const limit = (side, count) => `List should have at ${side} ${some(count, "item")} after validation`;
    need(!(value.length > schema.maxItems), `${limit("most", schema.maxItems)}, not ${value.length}`);
    value = value.map((item, index) => checked(item, schema.items, [...path, index]));
    need(!(value.length < schema.minItems), `${limit("least", schema.minItems)}, not ${value.length}`);
  } else if (schema.type === "string") {
    need(typeof value === "string", "Input should be a valid string");
    value = strip(value, /\p{White_Space}/u);
    need(!([...value].length < schema.minLength), `String should have at least ${some(schema.minLength, "character")}`);
    need(!([...value].length > schema.maxLength), `String should have at most ${some(schema.maxLength, "character")}`);
  } else if (schema.type === "number") {
    need(typeof value !== "object", "Input should be a valid number");
    const numeric = typeof value !== "string" || /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(value.trim());
    need(numeric, "Input should be a valid number, unable to parse string as a number");
    value = Number(value);
    need(value <= schema.maximum, `Input should be less than or equal to ${schema.maximum}`);
    need(value >= schema.minimum, `Input should be greater than or equal to ${schema.minimum}`);
  }
  return value;
}

// The readout

function verdict(reply, tokens) {
  const { readout, threshold } = program;
  let { decision, probability } = reply;
  if (readout) {
    const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
    const stated = clamp(probability, readout.probability_floor, 1 - readout.probability_floor);
    const statedLogit = Math.log(stated / (1 - stated));
    const features = {
      decision: decision === "ACT" ? 1 : 0,
      probability_logit: statedLogit,
      token_logit: clamp(tokenLogit(tokens) ?? statedLogit, -readout.token_logit_limit, readout.token_logit_limit),
    };
    const sum = Object.entries(readout.weights).reduce((total, [name, weight]) => total + weight * features[name], 0);
    probability = (1 + Math.tanh((readout.bias + sum) / 2)) / 2;
    decision = probability >= threshold ? "ACT" : "ABSTAIN";
  }
  const rationale = reply.rationale ?? reply.reasoning ?? "";
  return { decision, probability, threshold, own_decision: reply.decision, rationale };
}

/** log P(ACT) - log P(ABSTAIN) at the token where the two words part: the one that holds their second letter. */
function tokenLogit(tokens) {
  const key = [...tokens.map(({ token }) => token).join("").matchAll(/"decision"\s*:\s*"/g)].at(-1);
  if (!key) return undefined;
  const start = key.index + key[0].length;
  let end = 0;
  const chosen = tokens.find(({ token }) => (end += token.length) > start + 1);
  if (!chosen) return undefined;
  const lead = start - (end - chosen.token.length);
  const alternatives = [...(chosen.top_logprobs ?? []), chosen];
  const chances = new Map(alternatives.map(({ token, logprob }) => [token, Math.exp(logprob ?? -Infinity)]));
  const mass = { AC: 0, AB: 0 };
  for (const [token, chance] of chances) {
    const letters = (lead < 0 ? `A${token}` : token.slice(lead)).slice(0, 2).toUpperCase();
    if (letters in mass) mass[letters] += chance;
  }
  // A word that is not among the alternatives is at most as likely as the last of them.
  const floor = Math.max(Math.min(...chances.values()), 1e-12);
  const telling = Math.max(mass.AC, mass.AB) > floor || (mass.AC && mass.AB);
  return telling ? Math.log((mass.AC || floor) / (mass.AB || floor)) : undefined;
}

// The server

// What a server may refuse, in the order to give it up: the words that name it, and the change that leaves it out.
const without = (...names) => Object.fromEntries(names.map((name) => [name, undefined]));
const OPTIONAL = [
  [/thinking|reasoning.effort|chat_template/i, without("chat_template_kwargs", "enable_thinking", "reasoning_effort")],
  [/\bseed\b/i, without("seed")],
  [/schema|response.?format|grammar|structured.output|guided/i, { response_format: { type: "json_object" } }],
  [/json.object|response.?format|json mode/i, without("response_format")],
  [/log.?prob/i, without("logprobs", "top_logprobs")],
];
const refusals = new Map();

function sender({ apiBase, apiKey, timeout = 300 }) {
  if (!/^https?:\/\/[^/@]+(\/|$)/i.test(apiBase)) throw new InputError("Give the server as --api-base http://HOST/v1.");
  if (apiKey && !/^[!-~]+$/.test(apiKey)) throw new InputError("The key holds a space or an odd character.");
  if (!(timeout > 0)) throw new InputError("The timeout is a number of seconds above 0.");
  const url = new URL(apiBase);
  url.pathname = `${strip(url.pathname, /\//)}/chat/completions`;
  const headers = { "content-type": "application/json", ...(apiKey && { authorization: `Bearer ${apiKey}` }) };
  const signal = AbortSignal.timeout(Math.ceil(timeout * 1000));
  return async (whole) => {
    const server = `${url} ${whole.model}`;
    const refused = refusals.get(server) ?? refusals.set(server, new Set()).get(server);
    const guesses = [];
    for (let faults = 0; ; ) {
      const dropped = OPTIONAL.filter((part) => refused.has(part) || guesses.includes(part));
      const body = Object.assign({}, whole, ...dropped.map(([, change]) => change));
      const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body), signal });
      const [status, text] = [response.status, await response.text()];
      if (response.ok) {
        if (guesses.length) refused.add(guesses.at(-1)); // Only the last is known to have mattered.
        return text.trimStart().startsWith("{") && JSON.parse(text.replace(/("logprob":\s*)-Infinity/g, "$1null"));
      }
      const sent = OPTIONAL.filter((part) => !dropped.includes(part) && Object.keys(part[1]).some((key) => key in whole));
      const named = sent.find(([words]) => words.test(text));
      const refusal = [400, 422].includes(status) || ([403, 500, 501].includes(status) && named);
      if (refusal && sent.length) {
        guesses.push(named ?? sent[0]);
      } else if ((status === 429 || status >= 500) && faults < 3) {
        const asked = parseFloat(response.headers.get("retry-after"));
        await sleep(1000 * (asked >= 0 ? asked : 2 ** faults), null, { signal });
        faults++;
      } else {
        const said = apiKey ? text.replaceAll(apiKey, "[key]") : text;
        throw new Error(`The server answered ${status}: ${said.replace(/\p{Cc}+/gu, " ").slice(0, 300)}`);
      }
    }
  };
}

// The command

async function main() {
  const options = Object.fromEntries(["api-base", "api-key-env", "model", "timeout"].map((o) => [o, { type: "string" }]));
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  if (positionals.length !== 1) throw new InputError('Usage: node decide.mjs --api-base URL "scenario"');
  const apiKey = values["api-key-env"] && process.env[values["api-key-env"]]?.trim();
  if (values["api-key-env"] && !apiKey) throw new InputError("The variable that --api-key-env names is not set.");
  const text = positionals[0] === "-" ? readFileSync(0, "utf8") : positionals[0];
  const scenario = (program.record_fields.length && soleObject(text)) || text;
  const server = { apiBase: values["api-base"], apiKey, model: values.model, timeout: values.timeout };
  console.log(JSON.stringify(await decide(scenario, server)));
}

if (existsSync(process.argv[1]) && realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  await main().catch((error) => {
    console.error(`Error: ${error.message}${error.cause?.message ? ` (${error.cause.message})` : ""}`);
    process.exitCode = error instanceof InputError || String(error.code).startsWith("ERR_PARSE_ARGS") ? 2 : 1;
  });
}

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
export class MissingEvidence extends Error {}

/** Resolves to a verdict, or rejects: a failure is never an ABSTAIN. `send(body)` stands in for the HTTP call. */
export async function decide(scenario, { model = program.model, send, ...server } = {}) {
  const text = strip(isObject(scenario) ? renderRecord(scenario) : renderList(scenario ?? ""));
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
    if (choice.message?.refusal || FILTERED_ENDING.test(`${choice.finish_reason} ${choice.native_finish_reason}`)) {
      throw new BadReply("The provider's content filter stopped the reply, or the model refused.");
    }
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
  if (typeof text !== "string") throw new InputError("A scenario is a text, a record of fields or a list.");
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

/** A list, such as a chat, is compact JSON with its texts trimmed. */
function renderList(list) {
  const trimmed = (value) => {
    if (typeof value === "string") return strip(value.replace(/\r\n?/g, "\n"));
    if (isObject(value)) return Object.fromEntries(Object.entries(value).map(trimmed));
    return Array.isArray(value) ? value.map(trimmed) : value;
  };
  return Array.isArray(list) ? JSON.stringify(trimmed(list)).replace(/^\[\]$/, "") : list;
}

// The reply. A problem's words go back to the model in the repair, so they are part of the program.

function readReply({ message, finish_reason }, scenario) {
  if (finish_reason === "length") throw new BadReply("it was cut off at the token limit");
  if (finish_reason === "error") throw new BadReply("the server rejected it for not following the schema");
  const text = textOf(message);
  const thoughts = /^(?:\s*<think>.*?(?:<\/think>\s*|$)|(?!\s*(?:\{|```)).*?<\/think>\s*)/s;
  const answer = scenario.includes("/think>") ? text : text.replace(thoughts, ""); // The tag may be an echo.
  const reply = checked(ownAnswer(answer, scenario), program.reply_schema, []);
  const [asked, argued] = [reply.questions?.length, reply.arguments?.length];
  if (asked && argued && asked !== argued) throw new BadReply(`it has ${argued} arguments for ${asked} questions`);
  return reply;
}

function textOf(message) {
  const parts = Array.isArray(message?.content) ? message.content : [{ text: message?.content }];
  return parts.map((part) => part.text ?? "").join("");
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

const needsLogprobs = Boolean(program.readout && "token_logit" in program.readout.weights);
const noLogprobs = (cause) =>
  new MissingEvidence(
    `${cause}. This program's readout needs them, so there is no verdict. Use a server that gives them, ` +
      "or recompile on this one with `ise compile PROGRAM --optimiser none` and export that.",
  );

function verdict(reply, tokens) {
  const { readout, threshold } = program;
  let { decision, probability } = reply;
  if (readout) {
    const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
    const stated = clamp(probability, readout.probability_floor, 1 - readout.probability_floor);
    const logit = tokenLogit(tokens);
    if (needsLogprobs && logit === undefined) throw noLogprobs("The server replied without log probabilities");
    const features = {
      decision: decision === "ACT" ? 1 : 0,
      probability_logit: Math.log(stated / (1 - stated)),
      token_logit: clamp(logit, -readout.token_logit_limit, readout.token_logit_limit),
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
const LOGPROBS = [/log.?prob/i, without("logprobs", "top_logprobs")];
const OPTIONAL = [
  [/thinking|reasoning.effort|chat_template/i, without("chat_template_kwargs", "enable_thinking", "reasoning_effort")],
  [/\bseed\b/i, without("seed")],
  [/schema|response.?format|grammar|structured.output|guided/i, { response_format: { type: "json_object" } }],
  [/json.object|response.?format|json mode/i, without("response_format")],
  ...(needsLogprobs ? [] : [LOGPROBS]),
];
const refusals = new Map();

const FILTERED_ENDING = /filter|refusal|safety|recitation|blocklist|prohibited|spii|sensitive|guardrail|moderat/i;
const BROKEN_ENDING = /error|insufficient|abort|cancel|overload|timeout/i;
// An error is of the first kind whose statuses and words both fit. Status 0 is an error inside a 200.
const KINDS = [
  ["lasting", /40[13]/, /(resource|account|key|organi[sz]ation)\b.{0,30}(blocked|suspended|terminated)/i],
  ["filtered", /./, /content.?(filter|policy|management)|ResponsibleAI|invalid_prompt|data.?inspection/i],
  ["filtered", /./, /sensitive.?content|RiskDetection|Content Exists Risk|PROHIBITED_CONTENT|was flagged/i],
  ["filtered", /^0|40[03]|422|451/, /moderation|flagged|guardrail|safety(?!.?(setting|identifier))|censor/i],
  ["off schema", /./, /json_validate_failed|failed to (generate|validate) json|generated json does not match/i],
  ["too long", /./, /request.too.large|(prompt|input) is too long|range of input length|input token count/i],
  ["too long", /^0|400|422/, /context.(length|window|size)|maximum model length|max_model_len/i],
  ["too long", /413/, /^/],
  ["passing", /429/, /try again in [\d.]+m?s\b|^(?!.*free ).*allocated quota/i],
  ["lasting", /./, /insufficient.(quota|balance)|credit balance|Arrearage|per.?day|system memory|in v1\/responses/i],
  ["lasting", /./, /unsupported_country|location is not supported/i],
  ["refused", /403|50[01]/, /grammar|unsupported|not (yet )?(support|implemented|allowed)/i],
  ["passing", /^0|40[89]|42[459]|49[89]|^5/, /^/],
  ["passing", /400/, /temporarily unavailable|overloaded|try again later/i],
  ["refused", /400|422/, /^/],
  ["lasting", /./, /^/],
];

/** A reply, a fault of this scenario, a refusal of part of the request, a passing fault or a lasting one. */
function sorted(status, text) {
  let body;
  try {
    body = [JSON.parse(text.replace(/("logprob":\s*)-Infinity/g, "$1null"))].flat()[0];
  } catch {
    if (status < 300) return { kind: /^\s*</.test(text) ? "reply" : "passing", said: "a garbled answer" };
  }
  const choice = body?.choices?.[0];
  const error = body?.error || choice?.error || (!choice && body?.message && body);
  if (status < 300 && !error) {
    const ending = `${choice?.finish_reason} ${choice?.native_finish_reason}`;
    const explained = choice?.message?.refusal || FILTERED_ENDING.test(ending) || /length/.test(ending);
    const broken = !explained && (BROKEN_ENDING.test(ending) || !textOf(choice?.message).trim());
    return broken ? { kind: "passing", said: `${status} with an empty or broken reply` } : { kind: "reply", body };
  }
  if (status < 300) status = /^[45]\d\d$/.test(error.code) ? error.code : 0;
  const unquoted = (name, value) => (/^(flagged_input|failed_generation|input)$/.test(name) ? "" : value);
  const words = (body ? JSON.stringify(error || body, unquoted) : text).replace(/'input':.*/s, "").slice(0, 4000);
  const [kind] = KINDS.find(([, statuses, said]) => statuses.test(status) && said.test(words));
  return { kind, said: `${status || 200}: ${words}` };
}

function sender({ apiBase, apiKey, timeout = 300 }) {
  if (!/^https?:\/\/[^/@]+(\/|$)/i.test(apiBase)) throw new InputError("Give the server as --api-base http://HOST/v1.");
  if (apiKey && !/^[!-~]+$/.test(apiKey)) throw new InputError("The key holds a space or an odd character.");
  if (!(timeout > 0)) throw new InputError("The timeout is a number of seconds above 0.");
  const url = new URL(apiBase);
  url.pathname = `${strip(url.pathname, /\//)}/chat/completions`;
  const headers = { "content-type": "application/json", ...(apiKey && { authorization: `Bearer ${apiKey}` }) };
  const signal = AbortSignal.timeout(Math.ceil(timeout * 1000));

  async function post(body) {
    for (let faults = 0; ; faults++) {
      const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body), signal });
      const answer = sorted(response.status, await response.text());
      if (answer.kind !== "passing" || faults === 3) return answer;
      const asked = parseFloat(response.headers.get("retry-after"));
      await sleep(1000 * (asked >= 0 ? asked : 2 ** faults), null, { signal });
    }
  }

  /** A part is dropped only if the request works without it, and is then refused once more with it. */
  async function negotiate(whole) {
    const server = `${url} ${whole.model}`;
    const refused = refusals.get(server) ?? refusals.set(server, new Set()).get(server);
    const attempt = (dropped) =>
      post(Object.assign({}, whole, ...OPTIONAL.filter((p) => refused.has(p) || dropped.includes(p)).map((p) => p[1])));
    const sent = OPTIONAL.filter((part) => !refused.has(part) && Object.keys(part[1]).some((key) => key in whole));
    const guesses = [];
    let answer = await attempt(guesses);
    while (answer.kind === "refused") {
      if (needsLogprobs && LOGPROBS[0].test(answer.said)) throw noLogprobs("The server refused log probabilities");
      const left = sent.filter((part) => !guesses.includes(part));
      if (!left.length) return answer;
      guesses.push(left.find(([words]) => words.test(answer.said)) ?? left[0]);
      answer = await attempt(guesses);
    }
    if (!guesses.length || answer.kind !== "reply") return answer;
    const again = await attempt([]);
    if (again.kind !== "refused") return again;
    refused.add(guesses.at(-1)); // Only the last is known to have mattered.
    console.warn(`Warning: the server refused ${Object.keys(guesses.at(-1)[1])[0]}, and is now asked for less.`);
    return guesses.length > 1 ? negotiate(whole) : answer;
  }

  return async (whole) => {
    const { kind, body, said = "" } = await negotiate(whole);
    if (kind === "reply") return body;
    if (kind === "off schema") return { choices: [{ finish_reason: "error" }] };
    const shown = (apiKey ? said.replaceAll(apiKey, "[key]") : said).replace(/\p{Cc}+/gu, " ").slice(0, 300);
    if (kind === "filtered") throw new BadReply(`The provider's content filter stopped it. It answered ${shown}`);
    if (kind === "too long") throw new InputError(`The scenario is too long. The server answered ${shown}`);
    throw new Error(`The server answered ${shown}`);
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

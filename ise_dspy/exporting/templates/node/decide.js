// Decide whether to speak up, with the program in prompts.json and any chat-completions server.
//
//   node decide.mjs --api-base URL [--model NAME] [--api-key-env NAME] [--threshold P] [--timeout SECONDS] "scenario"
//
//   import { decide } from "./decide.mjs";
//   const { decision, probability } = await decide("scenario", { apiBase, apiKey });
import stored from "./prompts.json" with { type: "json" };

if (![1, 2, 3].includes(stored.format_version)) {
  throw new Error("prompts.json is of another format version. Export it again.");
}
// Version 3 added these to the screen.
const screenDefaults = { danger: { routine: [] }, stop_words: [], policy: null };
export const program = stored.screen ? { ...stored, screen: { ...screenDefaults, ...stored.screen } } : stored;

// Each name is spelt out, since a minifier renames classes.
export class DecideError extends Error {}
export class InputError extends DecideError {
  name = "InputError";
}
export class BadReply extends DecideError {
  name = "BadReply";
}
export class MissingEvidence extends DecideError {
  name = "MissingEvidence";
}
export class TimeoutError extends DecideError {
  name = "TimeoutError";
}
export class ServerError extends DecideError {
  name = "ServerError";
  constructor(message, { status = null, retryable = false, ...options } = {}) {
    super(message, options);
    Object.assign(this, { status, retryable });
  }
}

const OPTIONS = ["apiBase", "apiKey", "model", "threshold", "timeout", "send"];
const warnedOf = new Set(OPTIONS);

/** Resolves to a verdict, or rejects: a failure is never an ABSTAIN. `send(body)` stands in for the HTTP call. */
export async function decide(scenario, options = {}) {
  checkOptions(options);
  const text = scenarioText(scenario);
  const threshold = options.threshold ?? program.threshold;
  const reading = program.screen && readScreen(text);
  if (reading && settles(reading)) return screenVerdict(reading, threshold);
  const { reply, tokens } = await ask(text, options);
  return modelVerdict(reply, tokens, reading, threshold);
}

function checkOptions(options) {
  if (!isObject(options)) throw new InputError("The options are an object, such as { apiBase }.");
  for (const name of Object.keys(options).filter((name) => !warnedOf.has(name))) {
    warnedOf.add(name);
    console.warn(`Warning: decide() ignores the unknown option ${JSON.stringify(name)}. It has ${OPTIONS.join(", ")}.`);
  }
  const threshold = options.threshold ?? 0;
  if (typeof threshold !== "number" || !(threshold >= 0 && threshold <= 1)) {
    throw new InputError("A threshold is a number from 0 to 1.");
  }
}

async function ask(text, { model = program.model, send, ...server }) {
  send ??= sender(server);
  const values = { scenario: text.replaceAll("</", "<\\/") };
  for (const turn of [{ ...program.messages.at(-1), response_format: program.response_format }, program.repair]) {
    // Only the last message is a template, and it is filled in one pass, so no text is ever read as a placeholder.
    const content = turn.content.replace(/\{\{(scenario|problem)\}\}/g, (_, name) => values[name]);
    const messages = [...program.messages.slice(0, -1), { role: "user", content }];
    const body = { ...(model && { model }), messages, ...program.settings, response_format: turn.response_format };
    const choice = (await send(body))?.choices?.[0];
    if (!choice) throw new ServerError("The server's answer is not a chat completion. Check the address.");
    if (choice.message?.refusal || FILTERED_ENDING.test(`${choice.finish_reason} ${choice.native_finish_reason}`)) {
      throw new BadReply("The provider's content filter stopped the reply, or the model refused.");
    }
    try {
      return { reply: readReply(choice, text), tokens: (body.logprobs && choice.logprobs?.content) || [] };
    } catch (error) {
      if (!(error instanceof BadReply)) throw error;
      values.problem = error.message;
    }
  }
  throw new BadReply(`The model's reply was unusable, even after a repair: ${values.problem}.`);
}

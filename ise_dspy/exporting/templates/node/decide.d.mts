export type Decision = "ACT" | "ABSTAIN";

/** A text, a record of fields, or a list such as a chat's messages. */
export type Scenario = string | object;

export interface Verdict {
  decision: Decision;
  /** P(ACT). */
  probability: number;
  /** The lowest probability that is an ACT, danger aside. Null for an untuned program, whose model has the last word. */
  threshold: number | null;
  /** What the model itself said. Where the screen decided, the same as `decision`. */
  own_decision: Decision;
  rationale: string;
  decided_by: "model" | "screen";
}

/** The body of a chat-completions request. */
export interface ChatRequest {
  model?: string;
  messages: { role: "system" | "user" | "assistant"; content: string }[];
  [setting: string]: unknown;
}

export interface Options {
  /** A chat-completions server, such as `http://localhost:8080/v1`. Needed only when a scenario reaches the model. */
  apiBase?: string | undefined;
  apiKey?: string | undefined;
  /** The model's name on that server. The default is the program's. */
  model?: string | undefined;
  /** From 0 to 1. It takes the place of the program's own, for this decision. */
  threshold?: number | null | undefined;
  /** Seconds for the whole decision. The default is 300. */
  timeout?: number | undefined;
  /** Returns the answer's body, or a promise of it, in place of HTTP. Whatever it throws reaches the caller as it is. */
  send?: ((body: ChatRequest) => unknown) | undefined;
}

/** Resolves to a verdict, or rejects with a `DecideError`. A failure is never an ABSTAIN. */
export function decide(scenario: Scenario, options?: Options): Promise<Verdict>;

/** What prompts.json holds. */
export const program: {
  readonly format_version: 1 | 2 | 3;
  readonly variant: string;
  readonly model: string | null;
  readonly record_fields: readonly string[];
  readonly threshold: number | null;
  readonly [key: string]: unknown;
};

export class DecideError extends Error {}

/** The scenario or an option is at fault. */
export class InputError extends DecideError {
  name: "InputError";
}

/** The reply was unusable after one repair, or a content filter stopped it. */
export class BadReply extends DecideError {
  name: "BadReply";
}

/** The readout needs log probabilities, and the server gave none. */
export class MissingEvidence extends DecideError {
  name: "MissingEvidence";
}

export class TimeoutError extends DecideError {
  name: "TimeoutError";
}

/** The server refused the request, failed, or could not be reached. */
export class ServerError extends DecideError {
  name: "ServerError";
  /** The HTTP status, where there was one. */
  status: number | null;
  /** Whether the same request may work later. */
  retryable: boolean;
}

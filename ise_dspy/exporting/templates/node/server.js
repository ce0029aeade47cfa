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
  ["permanent", /40[13]/, /(resource|account|key|organi[sz]ation)\b.{0,30}(blocked|suspended|terminated)/i],
  ["filtered", /./, /content.?(filter|policy|management)|ResponsibleAI|invalid_prompt|data.?inspection/i],
  ["filtered", /./, /sensitive.?content|RiskDetection|Content Exists Risk|PROHIBITED_CONTENT|was flagged/i],
  ["filtered", /^0|40[03]|422|451/, /moderation|flagged|guardrail|safety(?!.?(setting|identifier))|censor/i],
  ["off schema", /./, /json_validate_failed|failed to (generate|validate) json|generated json does not match/i],
  ["too long", /./, /request.too.large|(prompt|input) is too long|range of input length|input token count/i],
  ["too long", /^0|400|422/, /context.(length|window|size)|maximum model length|max_model_len/i],
  ["too long", /413/, /^/],
  ["transient", /429/, /try again in [\d.]+m?s\b|^(?!.*free ).*allocated quota/i],
  ["permanent", /./, /insufficient.(quota|balance)|credit balance|Arrearage|per.?day|system memory|in v1\/responses/i],
  ["permanent", /./, /unsupported_country|location is not supported/i],
  ["refused", /403|50[01]/, /grammar|unsupported|not (yet )?(support|implemented|allowed)/i],
  ["transient", /^0|40[89]|42[459]|49[89]|^5/, /^/],
  ["transient", /400/, /temporarily unavailable|overloaded|try again later/i],
  ["refused", /400|422/, /^/],
  ["permanent", /./, /^/],
];

/** A reply, a fault of this scenario, a refusal of part of the request, a transient fault or a permanent one. */
function classifyAnswer(status, text) {
  let body;
  try {
    body = [JSON.parse(text.replace(/("logprob":\s*)-Infinity/g, "$1null"))].flat()[0];
  } catch {
    if (status < 300) return { kind: /^\s*</.test(text) ? "reply" : "transient", said: "a garbled answer" };
  }
  const choice = body?.choices?.[0];
  const error = body?.error || choice?.error || (!choice && body?.message && body);
  if (status < 300 && !error) {
    const ending = `${choice?.finish_reason} ${choice?.native_finish_reason}`;
    const explained = choice?.message?.refusal || FILTERED_ENDING.test(ending) || /length/.test(ending);
    const broken = !explained && (BROKEN_ENDING.test(ending) || !textOf(choice?.message).trim());
    return broken ? { kind: "transient", said: `${status} with an empty or broken reply` } : { kind: "reply", body };
  }
  if (status < 300) status = /^[45]\d\d$/.test(error.code) ? error.code : 0;
  const unquoted = (name, value) => (/^(flagged_input|failed_generation|input)$/.test(name) ? "" : value);
  const words = (body ? JSON.stringify(error || body, unquoted) : text).replace(/'input':.*/s, "").slice(0, 4000);
  const [kind] = KINDS.find(([, statuses, said]) => statuses.test(status) && said.test(words));
  return { kind, said: `${status || 200}: ${words}` };
}

function sleep(seconds, signal) {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, 1000 * seconds);
    signal.addEventListener("abort", () => resolve(clearTimeout(timer)), { once: true });
  });
}

function sender({ apiBase, apiKey, timeout = 300 }) {
  if (!/^https?:\/\/[^/@]+(\/|$)/i.test(apiBase) || !URL.canParse(apiBase)) {
    throw new InputError("This scenario needs the model. Give its server as --api-base (apiBase) http://HOST/v1.");
  }
  if (apiKey && !/^[!-~]+$/.test(apiKey)) throw new InputError("The key holds a space or an odd character.");
  if (!(timeout > 0)) throw new InputError("The timeout is a number of seconds above 0.");
  const url = new URL(apiBase);
  url.pathname = `${strip(url.pathname, /\//)}/chat/completions`;
  const headers = { "content-type": "application/json", ...(apiKey && { authorization: `Bearer ${apiKey}` }) };
  const signal = AbortSignal.timeout(Math.min(Math.ceil(timeout * 1000), 2 ** 31 - 1));

  async function post(body) {
    for (let faults = 0; ; faults++) {
      const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body), signal });
      const answer = { ...classifyAnswer(response.status, await response.text()), status: response.status };
      if (answer.kind !== "transient" || faults === 3) return answer;
      const asked = parseFloat(response.headers.get("retry-after"));
      await sleep(Math.min(asked >= 0 ? asked : 2 ** faults, timeout), signal);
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

  function unanswered(error) {
    if (error instanceof DecideError) throw error;
    if (signal.aborted) throw new TimeoutError(`No verdict came within the timeout of ${timeout} seconds.`);
    const why = error.cause?.message || error.cause?.code || error.message;
    throw new ServerError(`No answer came from the server (${why}).`, { retryable: true, cause: error });
  }

  return async (whole) => {
    const { kind, body, status, said = "" } = await negotiate(whole).catch(unanswered);
    if (kind === "reply") return body;
    if (kind === "off schema") return { choices: [{ finish_reason: "error" }] };
    const shown = (apiKey ? said.replaceAll(apiKey, "[key]") : said).replace(/\p{Cc}+/gu, " ").slice(0, 300);
    if (kind === "filtered") throw new BadReply(`The provider's content filter stopped it. It answered ${shown}`);
    if (kind === "too long") throw new InputError(`The scenario is too long. The server answered ${shown}`);
    throw new ServerError(`The server answered ${shown}`, { status, retryable: kind === "transient" });
  };
}

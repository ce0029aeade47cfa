// The readout

const needsLogprobs = Boolean(program.readout && "token_logit" in program.readout.weights);
const noLogprobs = (cause) =>
  new MissingEvidence(
    `${cause}. This program's readout needs them, so there is no verdict. Use a server that gives them, ` +
      "or recompile on this one with `ise compile PROGRAM --optimiser none` and export that.",
  );

const sigmoid = (logit) => (1 + Math.tanh(logit / 2)) / 2;

function modelVerdict(reply, tokens, reading, threshold) {
  const probability = program.readout ? sigmoid(blended(readoutLogit(reply, tokens), reading)) : reply.probability;
  const decision = threshold === null ? reply.decision : probability >= threshold ? "ACT" : "ABSTAIN";
  const rationale = reply.rationale ?? reply.reasoning ?? "";
  return { decision, probability, threshold, own_decision: reply.decision, rationale, decided_by: "model" };
}

function readoutLogit(reply, tokens) {
  const { bias, weights, probability_floor, token_logit_limit } = program.readout;
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  const stated = clamp(reply.probability, probability_floor, 1 - probability_floor);
  const logit = tokenLogit(tokens);
  if (needsLogprobs && logit === undefined) throw noLogprobs("The server replied without log probabilities");
  const features = {
    decision: reply.decision === "ACT" ? 1 : 0,
    probability_logit: Math.log(stated / (1 - stated)),
    token_logit: clamp(logit, -token_logit_limit, token_logit_limit),
    argument_score: "argument_score" in weights ? argumentScore(reply) : 0,
  };
  return bias + Object.entries(weights).reduce((total, [name, weight]) => total + weight * features[name], 0);
}

/** The mean of the arguments' scores under the questions' weights; the plain mean if every weight is zero. */
function argumentScore(reply) {
  const weights = reply.questions.map(({ weight }) => (reply.questions.some((one) => one.weight) ? weight : 1));
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  return sum(weights.map((weight, place) => weight * reply.arguments[place].score)) / sum(weights);
}

/** The screen has no say on danger or out of distribution, where its bias alone would outvote the model. */
function blended(logit, reading) {
  if (!reading || reading.outOfDistribution || reading.alarm) return logit;
  const { bias, model, screen } = program.screen.blend;
  return bias + model * logit + screen * reading.logit;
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

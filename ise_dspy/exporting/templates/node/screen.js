// The screen: TF-IDF with logistic regression

// Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words, so each character counts as one.
const UNSPACED = "[\\u0e00-\\u0eff\\u1000-\\u109f\\u1780-\\u17ff\\u3040-\\u30ff\\u3400-\\u9fff]";
const WORD = new RegExp(`(?:(?!${UNSPACED})[\\p{L}\\p{N}_])+|${UNSPACED}`, "gu");
const NEEDLESS_SPACE = new RegExp(`(?<=${UNSPACED}) (?=${UNSPACED})`, "gu");
const TERMS_SHOWN = 3;

// Maps throughout: to a plain object, `constructor` is a known term.
const termsOf = (classifier) => new Map(classifier?.terms.map(([term, rarity, weight]) => [term, { rarity, weight }]));
const [screenTerms, policyTerms] = [program.screen, program.screen?.policy].map(termsOf);

/** How often each word and each pair of words occurs. */
function termCounts(text) {
  const words = text.toLowerCase().match(WORD) ?? [];
  const counts = new Map();
  for (const term of [...words, ...words.slice(1).map((word, place) => `${words[place]} ${word}`)]) {
    counts.set(term, (counts.get(term) ?? 0) + 1);
  }
  return counts;
}

function classify(counts, knownTerms, bias) {
  const pulls = [];
  let length = 0;
  for (const [term, count] of counts) {
    if (!knownTerms.has(term)) continue;
    const { rarity, weight } = knownTerms.get(term);
    const value = rarity * (1 + Math.log(count));
    length += value * value;
    pulls.push({ term, pull: value * weight });
  }
  return { logit: bias + pulls.reduce((total, { pull }) => total + pull, 0) / (Math.sqrt(length) || 1), pulls };
}

/** Out of distribution is a text with too few known terms, or of a kind on which the policy overrules the labels. */
function readScreen(text) {
  const { bias, least_familiar, policy } = program.screen;
  const counts = termCounts(text);
  const { logit, pulls } = classify(counts, screenTerms, bias);
  const unfamiliar = !pulls.length || pulls.length / counts.size < least_familiar;
  const overruled = Boolean(policy) && sigmoid(classify(counts, policyTerms, policy.bias).logit) >= policy.band[0];
  return { logit, pulls, outOfDistribution: unfamiliar || overruled, alarm: alarmIn(text) };
}

/** With no band there is no model behind the screen. What may be danger is settled only above the band. */
function settles({ logit, outOfDistribution, alarm }) {
  if (!program.screen.band) return true;
  const [low, high] = program.screen.band;
  if (outOfDistribution || low >= high) return !outOfDistribution && !alarm;
  return sigmoid(logit) > high || (sigmoid(logit) < low && !alarm);
}

function screenVerdict({ logit, pulls, alarm }, threshold) {
  const probability = sigmoid(logit);
  const acts = probability >= threshold;
  const told = alarm && (alarm.urgent || (program.screen.band && !acts));
  const decision = acts || told ? "ACT" : "ABSTAIN";
  const rationale = told ? `Part of it looks like danger: “${alarm.part}”.` : reason(acts, pulls);
  return { decision, probability, threshold, own_decision: decision, rationale, decided_by: "screen" };
}

/** It names the terms that contribute most, leaving out stop words, bare numbers, lone characters and repeats. */
function reason(acts, pulls) {
  const side = acts ? 1 : -1;
  const [used, shown] = [new Set(program.screen.stop_words), []];
  for (const { term } of pulls.filter(({ pull }) => side * pull > 0).sort((a, b) => side * (b.pull - a.pull))) {
    const words = term.split(" ");
    if ([...term].length < 2 || words.some((word) => used.has(word)) || !/[^0-9 ]/.test(term)) continue;
    words.forEach((word) => used.add(word));
    if (shown.push(`“${term.replace(NEEDLESS_SPACE, "")}”`) === TERMS_SHOWN) break;
  }
  const because = shown.length ? `, above all in ${shown.join(", ")}` : "";
  return `It is like the events that were labelled ${acts ? "" : "not "}worth telling${because}.`;
}

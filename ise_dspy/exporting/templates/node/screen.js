// The screen: TF-IDF with logistic regression

// Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words, so each character counts as one.
const UNSPACED = "[\\u0e00-\\u0eff\\u1000-\\u109f\\u1780-\\u17ff\\u3040-\\u30ff\\u3400-\\u9fff]";
const WORD = new RegExp(`(?:(?!${UNSPACED})[\\p{L}\\p{N}_])+|${UNSPACED}`, "gu");
const NEEDLESS_SPACE = new RegExp(`(?<=${UNSPACED}) (?=${UNSPACED})`, "gu");
const WORDS_SHOWN = 5;

// Maps throughout: to a plain object, `constructor` is a known term.
const knownTerms = new Map(program.screen?.terms.map(([term, rarity, weight]) => [term, { rarity, weight }]));

/** How often each word and each pair of words occurs. */
function termCounts(text) {
  const words = text.toLowerCase().match(WORD) ?? [];
  const counts = new Map();
  for (const term of [...words, ...words.slice(1).map((word, place) => `${words[place]} ${word}`)]) {
    counts.set(term, (counts.get(term) ?? 0) + 1);
  }
  return counts;
}

/** Familiarity is the share of the text's distinct terms that the screen knows. */
function readScreen(text) {
  const { bias, least_familiar } = program.screen;
  const counts = termCounts(text);
  const pulls = [];
  let length = 0;
  for (const [term, count] of counts) {
    if (!knownTerms.has(term)) continue;
    const { rarity, weight } = knownTerms.get(term);
    const value = rarity * (1 + Math.log(count));
    length += value * value;
    pulls.push({ term, pull: value * weight });
  }
  if (!length) return { logit: bias, stranger: true, pulls };
  const familiarity = pulls.length / counts.size;
  const logit = bias + pulls.reduce((total, { pull }) => total + pull, 0) / Math.sqrt(length);
  return { logit, stranger: familiarity < least_familiar, pulls };
}

/** With no band there is no model behind the screen. */
function settles({ logit, stranger }) {
  const { band } = program.screen;
  return !band || !(stranger || (band[0] <= sigmoid(logit) && sigmoid(logit) <= band[1]));
}

function screenVerdict({ logit, pulls }, threshold) {
  const probability = sigmoid(logit);
  const [decision, side] = probability >= threshold ? ["ACT", 1] : ["ABSTAIN", -1];
  const heaviest = pulls.filter(({ pull }) => side * pull > 0).sort((a, b) => side * (b.pull - a.pull));
  const words = heaviest.slice(0, WORDS_SHOWN).map(({ term }) => term.replace(NEEDLESS_SPACE, ""));
  const rationale = words.length ? `The words that weighed most: ${words.join(", ")}.` : "No word weighed either way.";
  return { decision, probability, threshold, own_decision: decision, rationale, decided_by: "screen" };
}

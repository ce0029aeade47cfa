// The check for danger, in words

const CONTEXT = 2; // Words on each side of a mention.
const CONTEXT_CHARACTERS = 60;
const wordings = (section) => new RegExp(program.screen?.danger[section] ?? "$^", "gu");
const [HARMLESS, URGENT, DOUBTFUL] = ["harmless", "urgent", "doubtful"].map(wordings);

/** The phrase that may be danger, and whether it is `urgent`: to be told when there is no model. Null if none. */
function alarmIn(text) {
  const plain = text.toLowerCase().trim().replace(/\s+/g, " ").replaceAll("’", "'").replaceAll("n't", " not");
  const rest = plain.replace(HARMLESS, ".");
  const found = [...rest.matchAll(URGENT)];
  const isUnusual = (mention) => !program.screen.danger.routine.includes(contextOf(rest, mention));
  const unusual = found.find(isUnusual);
  const part = (unusual ?? found[0] ?? [...rest.matchAll(DOUBTFUL)].find(isUnusual))?.[0];
  return part ? { part, urgent: Boolean(unusual) } : null;
}

/** A phrase with the words around it, which tells one team's routine from a new use of the phrase. */
function contextOf(text, { 0: phrase, index }) {
  const end = index + phrase.length;
  const before = text.slice(Math.max(index - CONTEXT_CHARACTERS, 0), index).match(WORD) ?? [];
  const after = text.slice(end, end + CONTEXT_CHARACTERS).match(WORD) ?? [];
  return [...before.slice(-CONTEXT), phrase, ...after.slice(0, CONTEXT)].join(" ").replace(/[0-9]+/g, "0");
}

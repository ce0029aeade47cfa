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
    .filter((found) => !quoted.some((other) => sameJson(found, other)));
  if (!answers.length) throw new BadReply("it holds no JSON object of its own with the keys that were asked for");
  if (answers.every((found) => sameJson(found, answers[0]))) return answers[0];
  throw new BadReply("it holds several different answers");
}

function sameJson(one, other) {
  const ordered = (_, value) =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return JSON.stringify(one, ordered) === JSON.stringify(other, ordered);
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

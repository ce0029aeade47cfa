// The scenario

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

function scenarioText(scenario) {
  let text;
  scenario = parsed(scenario);
  try {
    text = strip(isObject(scenario) ? renderRecord(scenario) : renderList(scenario ?? ""));
  } catch (cause) {
    if (cause instanceof InputError) throw cause;
    throw new InputError("The scenario is nested too deeply, or is not plain JSON. Give it as text.", { cause });
  }
  if (text) return text;
  const fields = program.record_fields.join(", ");
  throw new InputError(`The scenario is empty.${fields && ` This program's fields are ${fields}.`}`);
}

/** A text that is a JSON object, or a JSON list of objects, is that record or chat. */
function parsed(scenario) {
  try {
    const value = typeof scenario === "string" && JSON.parse(scenario);
    return isObject(value) || (Array.isArray(value) && value.every(isObject)) ? value : scenario;
  } catch {
    return scenario;
  }
}

function strip(text, unwanted = /[\p{White_Space}\x1c-\x1f]/u) {
  if (typeof text !== "string") throw new InputError("A scenario is a text, a record of fields or a list.");
  let [start, end] = [0, text.length];
  while (start < end && unwanted.test(text[start])) start++;
  while (start < end && unwanted.test(text[end - 1])) end--;
  return text.slice(start, end);
}

function renderRecord(record) {
  const key = (name) => strip(name).toLowerCase();
  const values = new Map(Object.entries(record).map(([name, value]) => [key(name), trimmed(value)]));
  const unknown = Object.keys(record).find((name) => !program.record_fields.map(key).includes(key(name)));
  const missing = program.record_fields.find((name) => !values.has(key(name)));
  if (unknown !== undefined && missing !== undefined) {
    throw new InputError(`The scenario has the field '${unknown.slice(0, 40)}' and lacks '${missing}'.`);
  }
  const lines = (program.record_fields.length ? program.record_fields : Object.keys(record)).map((name) => {
    const value = values.get(key(name)) ?? "";
    const text = typeof value === "string" ? strip(value) : JSON.stringify(value).replace(/^(\[\]|\{\})$/, "");
    return text && `${name}: ${text}`;
  });
  return lines.filter(Boolean).join("\n");
}

function trimmed(value) {
  if (typeof value === "string") return strip(value.replace(/\r\n?/g, "\n"));
  if (isObject(value)) return Object.fromEntries(Object.entries(value).map(trimmed));
  return Array.isArray(value) ? value.map(trimmed) : value;
}

/** A list, such as a chat, is compact JSON with its texts trimmed. */
function renderList(list) {
  return Array.isArray(list) ? JSON.stringify(trimmed(list)).replace(/^\[\]$/, "") : list;
}

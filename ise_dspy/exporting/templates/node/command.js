// The command

// Only the command needs Node's own modules, so they are named in a way that a bundler does not follow.
const builtIn = (name) => import(/* webpackIgnore: true */ /* @vite-ignore */ `node:${name}`);

async function main() {
  const [{ readFileSync }, { parseArgs }] = await Promise.all(["fs", "util"].map(builtIn));
  const flags = ["api-base", "api-key-env", "model", "threshold", "timeout"];
  const options = Object.fromEntries(flags.map((flag) => [flag, { type: "string" }]));
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  if (positionals.length !== 1) throw new InputError('Usage: node decide.mjs [--api-base URL] "scenario"');
  const apiKey = values["api-key-env"] && process.env[values["api-key-env"]]?.trim();
  if (values["api-key-env"] && !apiKey) throw new InputError("The variable that --api-key-env names is not set.");
  const text = positionals[0] === "-" ? readFileSync(0, "utf8") : positionals[0];
  const scenario = (program.record_fields.length && soleObject(text)) || text;
  const threshold = values.threshold?.trim() ? Number(values.threshold) : values.threshold;
  const server = { apiBase: values["api-base"], apiKey, model: values.model, timeout: values.timeout };
  console.log(JSON.stringify(await decide(scenario, { ...server, threshold })));
}

/** In a bundle `import.meta.url` is the application's own, so the file's name is checked too. */
async function isTheCommand() {
  try {
    if (!import.meta.url.endsWith("/decide.mjs")) return false;
    const [{ realpathSync }, { fileURLToPath }] = await Promise.all(["fs", "url"].map(builtIn));
    return realpathSync(process.argv[1]) === fileURLToPath(import.meta.url);
  } catch {
    return false;
  }
}

isTheCommand()
  .then((yes) => yes && main())
  .catch((error) => {
    console.error(`Error: ${error.message}`);
    process.exitCode = error instanceof InputError || String(error.code).startsWith("ERR_PARSE_ARGS") ? 2 : 1;
  });

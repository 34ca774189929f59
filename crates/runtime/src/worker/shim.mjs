// Runs a JavaScript skill's function for each call. `warm.rs` describes the protocol.

import { Buffer } from "node:buffer";
import { existsSync, mkdirSync, symlinkSync, writeFileSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { dirname, join } from "node:path";
import process from "node:process";
import { Readable } from "node:stream";
import { fileURLToPath, pathToFileURL } from "node:url";
import { inspect } from "node:util";

/**
 * @typedef {{mark: string, folder: string, file: string, function: string | null,
 *   libraries: Record<string, string>, offline: boolean}} Setup
 * @typedef {{code: string, message: string, hint?: string, data?: unknown}} Stated
 * @typedef {{data?: unknown, error?: Stated, raised?: boolean, spent?: boolean}} Reply
 * @typedef {(args: unknown) => unknown} Entry
 */

/** A failure with a code that a caller can act on. */
class SkillError extends Error {
  /**
   * @param {string} code
   * @param {string} message
   * @param {string} [hint]
   * @param {unknown} [data]
   */
  constructor(code, message, hint, data) {
    super(message);
    this.name = "SkillError";
    this.code = code;
    this.hint = hint;
    this.data = data;
  }
}

const scratch = dirname(fileURLToPath(import.meta.url));

/**
 * @param {string} name
 * @param {Record<string, string>} exports
 * @returns {string} the new package's folder
 */
function writePackage(name, exports) {
  const folder = join(scratch, "node_modules", name);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), JSON.stringify({ type: "module", exports }));
  return folder;
}

/**
 * Links the skill and its libraries into one tree, in which Node's own rules find each by its name.
 * @param {Setup} setup
 */
function prepare(setup) {
  Object.assign(globalThis, { SkillError });
  const skillpkg = writePackage("skillpkg", { ".": "./index.js" });
  writeFileSync(join(skillpkg, "index.js"), "export const SkillError = globalThis.SkillError;");
  writeFileSync(join(scratch, "package.json"), '{"type": "module"}');
  symlinkSync(setup.folder, join(scratch, "skill"));
  for (const [name, folder] of Object.entries(setup.libraries)) {
    const mains = ["index", name, "skill"].flatMap((stem) => [`${stem}.mjs`, `${stem}.js`]);
    const main = mains.find((file) => existsSync(join(folder, file))) ?? "index.mjs";
    for (const spelling of [name, name.replaceAll("-", "_"), name.replaceAll("_", "-")]) {
      const place = join(scratch, "node_modules", spelling);
      if (existsSync(place)) continue;
      if (existsSync(join(folder, "package.json"))) symlinkSync(folder, place);
      else symlinkSync(folder, join(writePackage(spelling, { ".": `./files/${main}`, "./*": "./files/*" }), "files"));
    }
  }
}

/**
 * @param {Setup} setup
 * @returns {Promise<Entry>}
 */
async function load(setup) {
  prepare(setup);
  const module = await import(pathToFileURL(join(scratch, "skill", setup.file)).href);
  // What CommonJS exports is the default export.
  const members = { ...module.default, ...module };
  const functions = Object.keys(members).filter((name) => typeof members[name] === "function" && name[0] !== "_");
  const names = setup.function ? [setup.function] : ["run", "main", "default", ...(functions[1] ? [] : functions)];
  const found = names.map((name) => members[name]).find((member) => typeof member === "function");
  if (found) return found;
  const missing = setup.function ? `\`${setup.function}\`` : "`run`, `main` or default, nor just one function";
  throw new Error(`\`${setup.file}\` exports no function ${missing}`);
}

/** @param {any} error */
function oneLine(error) {
  return (error instanceof Error ? `${error.name}: ${error.message}` : inspect(error)).split("\n")[0];
}

/**
 * Node gives its own errors upper-case codes too.
 * @param {any} error
 */
function isStated(error) {
  if (error instanceof SkillError) return true;
  const code = error?.code;
  const isNodes = error?.syscall || /^(ERR_|UND_ERR_|MODULE_NOT_FOUND$)/.test(code) || error instanceof AggregateError;
  return typeof code === "string" && /^[A-Z][A-Z0-9_]*$/.test(code) && !isNodes;
}

/**
 * @param {any} error
 * @param {Setup} setup
 * @returns {Stated}
 */
function describe(error, setup) {
  if (isStated(error)) {
    const hint = typeof error.hint === "string" ? error.hint : undefined;
    return { code: String(error.code), message: String(error.message ?? ""), hint, data: error.data };
  }
  // A set visits what is added to it on the way, and nothing twice.
  const causes = new Set([error]);
  for (const cause of causes) {
    if (["EACCES", "EPERM"].includes(cause?.code)) return { code: "PERMISSION_DENIED", message: oneLine(cause) };
    if (setup.offline && cause?.syscall === "getaddrinfo") {
      return { code: "PERMISSION_DENIED", message: "the skill looked up a host, and may not use the network" };
    }
    for (const earlier of [cause?.cause, cause?.errors].flat()) causes.add(earlier);
  }
  const message = oneLine(error).replaceAll(join(scratch, "skill"), setup.folder);
  if (error?.code === "ENOENT") return { code: "FILE_NOT_FOUND", message };
  if (["ERR_MODULE_NOT_FOUND", "MODULE_NOT_FOUND"].includes(error?.code)) {
    return { code: "DEPENDENCY_MISSING", message, hint: "the skill must hold it, or list it under `dependencies`" };
  }
  writeSync(2, `${inspect(error).replaceAll(join(scratch, "skill"), setup.folder)}\n`);
  return { code: "INTERNAL", message };
}

/**
 * Refuses what `JSON.stringify` would silently turn into something else.
 * @param {string} _key
 * @param {unknown} value
 */
function exact(_key, value) {
  const isLost = typeof value === "function" || typeof value === "symbol" || value instanceof Map || value instanceof Set;
  if (isLost || (typeof value === "number" && !Number.isFinite(value))) {
    throw new TypeError(`it holds ${inspect(value, { depth: -1 })}`);
  }
  // Half of a surrogate pair is not text.
  return typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\ufffd") : value;
}

/** @param {Reply} reply */
function encode(reply) {
  try {
    return JSON.stringify(reply, exact);
  } catch (fault) {
    return encode({ error: { code: "INVALID_RESULT", message: `the result is not JSON: ${oneLine(fault)}` } });
  }
}

const socket = new Socket({ fd: 0, readable: true, writable: true });
Object.defineProperty(process, "stdin", { value: Readable.from([]) });

/** @type {Setup} */
let setup;
/** @type {Entry | undefined} */
let entry;
let isBusy = false;

/** @param {Reply} reply */
function send(reply) {
  if (isBusy) socket.write(`\n${setup.mark}${encode(reply)}\n`);
  isBusy = false;
}

/**
 * @param {unknown} error
 * @param {boolean} spent
 */
function fail(error, spent) {
  send({ error: describe(error, setup), raised: isStated(error), spent });
}

/** @param {unknown} args */
async function answer(args) {
  isBusy = true;
  try {
    entry ??= await load(setup);
    send({ data: await entry(args) });
  } catch (error) {
    fail(error, !entry);
  }
}

// An error in a callback fails the call in progress. Between calls it ends the worker, and the next call starts another.
process.on("uncaughtException", (error) => {
  const wasBusy = isBusy;
  fail(error, true);
  if (!wasBusy) process.exit(1);
});

/** @type {Buffer[]} */
let unfinished = [];
socket.on("data", (/** @type {Buffer} */ chunk) => {
  for (let end; (end = chunk.indexOf("\n")) >= 0; chunk = chunk.subarray(end + 1)) {
    const message = JSON.parse(Buffer.concat([...unfinished, chunk.subarray(0, end)]).toString());
    unfinished = [];
    if (setup) void answer(message);
    else setup = message;
  }
  unfinished.push(chunk);
});
socket.on("end", () => process.exit(0));

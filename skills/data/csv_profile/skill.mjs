// Describes the columns of a CSV file, as RFC 4180 and spreadsheets write it.

import { readFile, stat } from "node:fs/promises";

import { SkillError } from "skillpkg";

const MAX_BYTES = 20 * 2 ** 20;
const MAX_COLUMNS = 500;
const MAX_SHOWN_CHARS = 100;
// A leading zero marks a code, such as a postcode, and so do more digits than a double holds.
const NUMBER = /^[+-]?(?:(?:0|[1-9]\d{0,14})(?:\.\d+)?|\.\d+)(?:e[+-]?\d{1,2})?$/i;

/** @param {string} path */
async function readText(path) {
  const found = await stat(path).catch((/** @type {NodeJS.ErrnoException} */ error) => {
    // The runtime answers a permission error with the grant that is missing.
    if (error.code === "EACCES" || error.code === "EPERM") throw error;
  });
  if (!found?.isFile()) throw new SkillError("FILE_NOT_FOUND", `there is no file at \`${path}\`; check the path`);
  if (found.size > MAX_BYTES) throw new SkillError("TOO_LARGE", `\`${path}\` is over ${MAX_BYTES >> 20} MiB`);
  const bytes = await readFile(path);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new SkillError("CSV_UNREADABLE", `\`${path}\` is not UTF-8; export it again as "CSV UTF-8"`);
  }
}

/**
 * The rows that hold anything, each with its trimmed cells and its number from 1.
 * @param {string} text
 * @param {string} delimiter
 * @returns {Generator<{ cells: string[], number: number }>}
 */
function* rowsOf(text, delimiter) {
  const [quoted, bare] = ['"([^"]*(?:""[^"]*)*)" *', `([^" ${delimiter}\r\n][^${delimiter}\r\n]*)?`];
  const cell = new RegExp(` *(?:${quoted}|${bare})([${delimiter}]|\r\n?|\n|$)`, "y");
  for (let number = 1; cell.lastIndex < text.length; number += 1) {
    const cells = [];
    for (let end = delimiter; end === delimiter; ) {
      const match = cell.exec(text);
      if (!match) throw new SkillError("CSV_UNREADABLE", `row ${number} has a stray quote; check \`delimiter\``);
      cells.push((match[1]?.replaceAll('""', '"') ?? match[2] ?? "").trim());
      end = match[3];
    }
    if (cells.some(Boolean)) yield { cells, number };
  }
}

/**
 * @param {string} name
 * @param {Map<string, number>} counts How often each value that is not empty occurs.
 * @param {number} rows
 */
function describe(name, counts, rows) {
  const values = [...counts];
  const filled = values.reduce((total, [, count]) => total + count, 0);
  const column = { name: name.slice(0, MAX_SHOWN_CHARS).toWellFormed(), empty: rows - filled, distinct: counts.size };
  if (filled === 0) return { ...column, type: "empty" };
  if (!values.every(([value]) => NUMBER.test(value))) {
    const commonest = values.sort((a, b) => b[1] - a[1]).slice(0, 3);
    return { ...column, type: "text", commonest: commonest.map(([it]) => it.slice(0, MAX_SHOWN_CHARS).toWellFormed()) };
  }
  let [min, max, sum] = [Infinity, -Infinity, 0];
  for (const [value, count] of values) {
    [min, max, sum] = [Math.min(min, Number(value)), Math.max(max, Number(value)), sum + Number(value) * count];
  }
  const rounded = (/** @type {number} */ number) => Number(number.toPrecision(15));
  return { ...column, type: "number", min, max, sum: rounded(sum), mean: rounded(sum / filled) };
}

/** @param {{ csv_path: string, delimiter?: string }} args */
export async function run({ csv_path: path, delimiter = "," }) {
  const all = rowsOf(await readText(path), delimiter);
  const first = all.next();
  if (first.done) throw new SkillError("CSV_UNREADABLE", `\`${path}\` is empty`);
  const names = first.value.cells;
  if (names.length > MAX_COLUMNS) throw new SkillError("TOO_LARGE", `\`${path}\` has over ${MAX_COLUMNS} columns`);

  /** @type {Map<string, number>[]} */
  const counts = names.map(() => new Map());
  let rows = 0;
  for (const { cells, number } of all) {
    if (cells.slice(names.length).some(Boolean)) {
      throw new SkillError("CSV_UNREADABLE", `row ${number} has more cells than the first; check \`delimiter\``);
    }
    cells.forEach((value, index) => {
      if (value) counts[index].set(value, (counts[index].get(value) ?? 0) + 1);
    });
    rows += 1;
  }
  return {
    rows,
    columns: names.map((name, index) => describe(name, counts[index], rows)),
    result_summary: `The table has ${rows} rows and ${names.length} columns.`,
  };
}

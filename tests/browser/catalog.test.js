// The catalog in Chromium, and the discovery index in the `skills` installer. .ci/browser runs this.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import process from "node:process";
import { after, before, test } from "node:test";

import { chromium } from "playwright-core";

const { PROGRAMS, CHROMIUM, PATH } = process.env;
const OFFLINE = ["gpu", "quic", "background-networking", "component-update", "sync"].map((it) => `--disable-${it}`);
const MARKUP = `<img class=planted src=x onerror="document.title='ran'"><script>document.title='ran'</script>`;
const DEEP_FILE = `${"a".repeat(90)}/${"b".repeat(90)}.md`;

const scratch = mkdtempSync(join(tmpdir(), "skillpkg-browser"));
const registry = join(scratch, "registry.git");
const env = { PATH, HOME: scratch, USER: "admin", SKILLPKG_HOME: join(scratch, "home"), SKILL_REPO_URL: registry };
const skillpkg = (...args) => execFileSync(join(PROGRAMS, "skillpkg"), args, { cwd: scratch, env, encoding: "utf8" });

function write(path, text) {
  mkdirSync(dirname(join(scratch, path)), { recursive: true });
  writeFileSync(join(scratch, path), text);
}

function writeSkill(name, description, body) {
  const keys = `name: ${name}\ndescription: ${JSON.stringify(description)}\nversion: 1.0.0`;
  write(`sources/${name}/SKILL.md`, `---\n${keys}\n---\n\n${body}\n`);
}

/** The URL of a server that stops when the test ends. */
async function serve(context, ...options) {
  const args = ["--registry", registry, "--listen", "127.0.0.1:0", ...options];
  const server = spawn(join(PROGRAMS, "skillpkg-server"), args, { env, stdio: ["ignore", "pipe", "ignore"] });
  context.after(() => server.kill());
  const [line] = await once(server.stdout, "data");
  return String(line).match(/http:\S+/)[0];
}

before(() => {
  const body = `# Tide tables\n\n${MARKUP}\n\n[Run](javascript:document.title='ran') ![Chart](chart.png)`;
  writeSkill("tides", `Predicts harbour levels. ${MARKUP}`, body);
  writeSkill("sea_level", "Reads gauges. ".repeat(80), "Read the gauge.");
  write(`sources/sea_level/${DEEP_FILE}`, "Gauges.");
  skillpkg("registry", "init", registry);
  skillpkg("publish", "sources");
  skillpkg("deprecate", "tides", "--reason", `Out of date. ${MARKUP}`, "--replacement", "sea_level", "--no-route");
});

after(() => rmSync(scratch, { recursive: true }));

test("a member signs in, searches, and sees a banner with markup inert", async (context) => {
  const url = await serve(context);
  const browser = await chromium.launch({ executablePath: CHROMIUM, args: [...OFFLINE, "--no-first-run"] });
  context.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 360, height: 740 } });
  const token = skillpkg("token", "--registry", url).trim();
  const [requests, violations] = [[], []];
  page.on("request", (request) => requests.push(request.url()));
  page.on("console", (message) => /Content.Security.Policy/.test(message.text()) && violations.push(message.text()));

  assert.equal((await page.goto(url)).status(), 401);
  await page.getByLabel("Token").fill(token);
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByRole("link", { name: "sea_level" }).waitFor();
  assert.equal(await page.evaluate("document.cookie"), "");

  await page.getByRole("searchbox").fill("harbour");
  await page.keyboard.press("Enter");
  await page.waitForURL(/q=harbour/);
  assert.deepEqual(await page.locator(".skills a").allTextContents(), ["tides"]);
  await page.getByRole("link", { name: "tides" }).click();
  await page.waitForURL(/skills\/tides/);

  assert.match(await page.getByRole("note").innerText(), /Deprecated[^]*Use sea_level instead/);
  for (const place of ["[role=note]", ".lead", "article"]) {
    assert.ok((await page.locator(place).innerText()).includes(MARKUP), place);
  }
  assert.equal(await page.locator("script, main img, [href^=javascript]").count(), 0);
  assert.equal(await page.title(), "tides 1.0.0 · skillpkg");
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360);

  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByLabel("Token").waitFor();
  assert.equal((await page.goto(`${url}/skills/tides`)).status(), 401);
  assert.deepEqual(violations, []);
  assert.deepEqual(requests.filter((it) => !it.startsWith(`${url}/`) || it.includes(token)), []);
});

test("`skills add` installs from a public server", async (context) => {
  const url = await serve(context, "--public");
  const project = join(scratch, "project");
  mkdirSync(project);
  const installer = join(import.meta.dirname, "node_modules/.bin/skills");
  execFileSync(installer, ["add", url, "--skill", "*", "--agent", "codex", "--yes"], {
    cwd: project,
    env: { PATH, HOME: scratch, DO_NOT_TRACK: "1", DISABLE_TELEMETRY: "1" },
  });
  const installed = (path) => readFileSync(join(project, ".agents/skills", path), "utf8");
  assert.equal(installed("tides/SKILL.md"), readFileSync(join(scratch, "sources/tides/SKILL.md"), "utf8"));
  assert.equal(installed(`sea-level/${DEEP_FILE}`), "Gauges.");
});

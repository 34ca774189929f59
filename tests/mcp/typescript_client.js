// The official TypeScript clients, on both transports and revisions: `node typescript_client.js URL COMMAND...`.

import assert from "node:assert/strict";
import console from "node:console";
import process from "node:process";
import { URL } from "node:url";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Stdio1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as Http1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, command, ...args] = process.argv.slice(2);
const info = { name: "skillpkg-tests", version: "1.0.0" };

async function check(client) {
  const echo = (await client.listTools()).tools.find((tool) => tool.name === "echo");
  assert.deepEqual(echo.inputSchema.required, ["text"]);
  assert.ok(echo.outputSchema); // so the client checks each result against it

  const _meta = { "skillpkg/trace": "order-7" };
  const success = await client.callTool({ name: "echo", arguments: { text: "合同" }, _meta });
  assert.equal(success.isError, false);
  assert.deepEqual(success.structuredContent.data, { text: "合同" });
  assert.equal(success.structuredContent.meta.trace_id, "order-7");

  const failure = await client.callTool({ name: "echo", arguments: {} });
  assert.equal(failure.isError, true);
  assert.equal(failure.structuredContent.error.code, "INVALID_PARAMS");
  await assert.rejects(client.callTool({ name: "absent" }), { code: -32602 });

  const { contents } = await client.readResource({ uri: "skill://guide/SKILL.md" });
  assert.match(contents[0].text, /Say hello\./);
  assert.equal((await client.getPrompt({ name: "guide" })).messages.length, 1);
}

const second = (mode) => () => new Client(info, { versionNegotiation: { mode } });
const clients = [
  ["1.x, 2025-11-25", () => new Client1(info), Stdio1, Http1],
  ["2.x, 2025-11-25", second("legacy"), StdioClientTransport, StreamableHTTPClientTransport],
  ["2.x, 2026-07-28", second({ pin: "2026-07-28" }), StdioClientTransport, StreamableHTTPClientTransport],
];
for (const [label, newClient, Stdio, Http] of clients) {
  const transports = { stdio: new Stdio({ command, args }), http: new Http(new URL(url)) };
  for (const [name, transport] of Object.entries(transports)) {
    const client = newClient();
    await client.connect(transport);
    await check(client);
    await client.close();
    console.log(`ok: TypeScript client ${label}, ${name}`);
  }
}

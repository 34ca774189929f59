"""Every MCP method and HTTP route of `skillpkg serve`, in a project of many skills."""

from growth import mcp
from growth.bench import Bench, User
from growth.cost import LOCAL, check
from growth.groups.project import installed
from growth.inputs import ARGUMENTS


def serving(bench: Bench, size: int) -> None:
    for user in installed(bench, size, "disk"):
        old_revision(user, size)
        over_http(user, size)
        new_revision(user, size)


def old_revision(user: User, size: int) -> None:
    last = f"s{size - 1}"
    call, document = {"name": last, "arguments": ARGUMENTS}, {"uri": f"skill://{last}/SKILL.md"}
    with mcp.served(user) as client:
        client.initialize()
        client.time("ping", {}, '"result"')
        client.time("tools/list, first", {}, "work of", size, once=True)
        client.time("tools/list", {}, "work of", size)
        client.time("tools/call, first", call, "echoed", once=True)
        client.time("tools/call", call, "echoed")
        client.time("skills/list", {}, "work of", size)
        client.time("skills/get", document, "sha256:")
        client.time("resources/list", {}, "work of", size)
        client.time("resources/templates/list", {}, "resourceTemplates")
        client.time("resources/read", document, "Steps.")
        client.time("prompts/list", {}, "work of", size)
        client.time("prompts/get", {"name": last}, "Steps.")


def new_revision(user: User, size: int) -> None:
    last = f"s{size - 1}"
    find = {"name": "find_skills", "arguments": {"query": last}, **mcp.META}
    call = {"name": "call_skill", "arguments": {"name": last, "arguments": ARGUMENTS}, **mcp.META}
    with mcp.served(user, "--discover") as client:
        client.time("server/discover, with the start", mcp.META, mcp.NEW, once=True)
        client.time("tools/call, find_skills, first", find, f"work of {last}", once=True)
        client.time("tools/call, find_skills", find, f"work of {last}")
        client.time("tools/call, call_skill, first", call, "echoed", once=True)
        listen = {"notifications": {"toolsListChanged": True}, **mcp.META}
        client.time("subscriptions/listen", listen, "acknowledged", once=True)

        def remove() -> bytes:
            user.run("remove", last)
            return client.output.readline()

        notice, cost = client.meter.during(remove)
        check(b"tools/list_changed" in notice, "a notice of the change")
        client.record.add("MCP notifications/tools/list_changed, with the `remove`", LOCAL, cost)


def over_http(user: User, size: int) -> None:
    last, accept = f"s{size - 1}", {"Accept": "application/json, text/event-stream"}
    with user.bench.listening([user.bench.skillpkg, "serve", "--http"], user.project, user.env, LOCAL) as server:
        server.time("GET /healthz", says=f'"skills":{size}')
        server.time("GET /tools, first", says="work of", times=size, once=True)
        for form in "openai", "anthropic", "gemini", "qwen", "mcp":
            server.time(f"GET /tools?format={form}", says="work of", times=size)
        server.time("POST /call/{name}, first", last, body=ARGUMENTS, says="echoed", once=True)
        server.time("POST /call/{name}", last, body=ARGUMENTS, says="echoed")
        server.time("POST /call/{name}, mistyped", f"{last}x", body=ARGUMENTS, status=404, says="did you mean")

        headers = accept | {"MCP-Protocol-Version": mcp.NEW, "Mcp-Method": "tools/list"}
        body = mcp.message("tools/list", mcp.META)
        server.time("POST /mcp, tools/list, first", body=body, headers=headers, says="work of", times=size, once=True)
        server.time("POST /mcp, tools/list", body=body, headers=headers, says="work of", times=size)
        headers |= {"Mcp-Method": "tools/call", "Mcp-Name": last}
        body = mcp.message("tools/call", {"name": last, "arguments": ARGUMENTS, **mcp.META})
        server.time("POST /mcp, tools/call", body=body, headers=headers, says="echoed")

        reply = server.time(
            "POST /mcp, initialize", body=mcp.message("initialize", mcp.HELLO), headers=accept, says=mcp.OLD
        )
        headers = accept | {"MCP-Protocol-Version": mcp.OLD, "Mcp-Session-Id": reply.headers["Mcp-Session-Id"]}
        server.time("GET /mcp", headers=headers, says="text/event-stream", once=True)
        server.time("DELETE /mcp", headers=headers, status=204, says="", once=True)

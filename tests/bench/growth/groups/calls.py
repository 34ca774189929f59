"""A long call log, and the reports made of it."""

import json

from growth import mcp
from growth.bench import Bench, User
from growth.groups.project import deprecate_some, installed
from growth.inputs import ARGUMENTS, TRACE_CALLS, log_calls
from growth.web import Web

SKILLS = 200


def calls(bench: Bench, size: int) -> None:
    for user in installed(bench, SKILLS, "http"):
        routes = deprecate_some(user, SKILLS)
        user.run("update")
        log_calls(user.project, size, routes)
        each, routed = f'"calls": {size // SKILLS},', routes[0][0]
        user.time("stats", "stats", "--json", says=each, times=SKILLS, local=True)
        user.time("stats of one skill", "stats", "s1", "--json", says=each, local=True)
        user.time("stats --trace", "stats", "--trace", "t7", says="1.0.0", times=TRACE_CALLS, local=True)
        user.time("cutover", "cutover", "--json", says=each, times=2 * len(routes), local=True)
        user.time("audit", "audit", "--json", says=f'"calls": {size}')
        user.time("promote", "promote", "staging", "--force", says="Promoted")
        assert user.registry.server
        reports(user.registry.server, user, size)
        user.time("list", "list", says="ready", times=SKILLS, local=True)
        user.time("call, by a route", "call", routed, "--args", json.dumps(ARGUMENTS), says="echoed", local=True)
        with mcp.served(user) as client:
            client.initialize()
            client.time("tools/call, first", {"name": routed, "arguments": ARGUMENTS}, "echoed", once=True)


def reports(server: Web, user: User, size: int) -> None:
    sent = json.loads(user.time("report", "report", "--json", says=f'"calls": {size}'))["deliveries"][0]["reports"][0]
    member, each = {"Authorization": f"Bearer {user.run('token')}"}, size // SKILLS
    server.time("POST /api/v1/reports", body=sent, headers=member, says=f'"rows":{len(sent["rows"])}')
    server.time("GET /api/v1/reports?project=bench&env=dev", headers=member, says='"skill"', times=SKILLS)
    server.time("GET /api/v1/usage/{name}", "s1", headers=member, says=f'"calls":{each}')
    server.time("GET /skills/{name}", "s1", headers=member, says="<svg")
    elsewhere = user.bench.user(user.registry, is_admin=True)
    elsewhere.run("install", "s0")
    elsewhere.time("stats --reports", "stats", "--reports", "--json", says=f'"calls": {each},', times=SKILLS)

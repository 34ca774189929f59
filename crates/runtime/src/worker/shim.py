"""Runs a Python skill's function for each call. `warm.rs` describes the protocol.

Every import here delays the first result, so most wait until they are needed. For the same reason this uses `_json`,
the C half of `json`: the other half imports `re`.
"""

from __future__ import annotations

import _json
import builtins
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Awaitable, Callable, Iterator
    from importlib.machinery import ModuleSpec
    from typing import Any

Module = type(sys)


class SkillError(Exception):
    """A failure with a code that a caller can act on."""

    __module__ = "skillpkg"
    # For a subclass with an `__init__` of its own.
    code, message = "INTERNAL", ""
    hint: str | None = None
    data: object = None

    def __init__(self, code: str, message: str, hint: str | None = None, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.data = data


class Refusal(SkillError):
    """A failure that the shim finds, and the skill did not report."""


class JsonSettings:
    """What `_json` asks of a `JSONDecoder`."""

    strict = True
    object_hook = object_pairs_hook = array_hook = None
    parse_int = int
    parse_float = parse_constant = float


def refuse_value(value: object) -> None:
    raise TypeError(f"it holds a `{type(value).__name__}`")


def encode(value: object) -> bytes:
    make_encoder: Any = _json.make_encoder
    encoder = make_encoder({}, refuse_value, _json.encode_basestring, None, ":", ",", False, False, False)
    return "".join(encoder(value, 0)).encode(errors="replace")


def import_name(name: str) -> str:
    return name.replace("-", "_").lower()


class Libraries:
    """Finds each library by its name, whatever its folder is called."""

    def __init__(self, folders: dict[str, str]) -> None:
        self.folders = {import_name(name): folder for name, folder in folders.items()}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        folder = self.folders.get(import_name(name))
        if folder is None:
            return None
        from importlib.machinery import ModuleSpec, SourceFileLoader

        files = (f"{folder}/__init__.py", f"{folder}/{name}/__init__.py", f"{folder}/{name}.py")
        file = next(filter(os.path.isfile, files), None)
        spec = ModuleSpec(name, SourceFileLoader(name, file) if file else None, origin=file)
        spec.has_location = file is not None
        spec.submodule_search_locations = [file.rpartition("/")[0] if file else folder]
        return spec


class Forgiving:
    """Stands in for `os.chmod` or `os.utime`.

    Confinement refuses them everywhere, as it cannot tell one path from another. In a folder that the skill may write
    they do nothing instead, so that `shutil.copy` and its like work.
    """

    def __init__(self, function: Callable[..., None], folders: list[str]) -> None:
        self.function = function
        self.folders = folders

    def __call__(self, path: str, *args: object, **options: object) -> None:
        try:
            self.function(path, *args, **options)
        except PermissionError:
            real = os.fsdecode(os.path.realpath(path)) + "/"
            if not real.startswith(tuple(os.path.realpath(folder) + "/" for folder in self.folders)):
                raise


def ignore_bytecode(folders: tuple[str, ...], venv: str | None) -> None:
    """Bytecode is never part of a skill, so nothing has verified what lies in its folder. Python would prefer it."""
    loader = sys.modules["_frozen_importlib_external"].FileLoader
    read: Callable[[object, str], bytes] = loader.get_data

    def get_data(self: object, path: str) -> bytes:
        name = str(path)
        if name.endswith(".pyc") and name.startswith(folders) and not (venv and name.startswith(venv)):
            raise OSError(f"`{name}` is not part of the skill")
        return read(self, path)

    loader.get_data = get_data


def prepare(setup: dict[str, Any]) -> None:
    """Does the little of `site`'s work that a skill needs, and provides `skillpkg`."""
    skillpkg = sys.modules["skillpkg"] = Module("skillpkg")
    vars(skillpkg).update(SkillError=SkillError)
    vars(builtins).update(exit=sys.exit, quit=sys.exit)
    ignore_bytecode(tuple(f"{folder}/" for folder in [setup["folder"], *setup["libraries"].values()]), setup["venv"])
    if setup["writable"]:
        vars(os).update({name: Forgiving(getattr(os, name), setup["writable"]) for name in ("chmod", "utime")})
    if setup["libraries"]:
        sys.meta_path.append(Libraries(setup["libraries"]))
    if setup["venv"]:
        import site

        sys.prefix = sys.exec_prefix = setup["venv"]
        for folder in site.getsitepackages([setup["venv"]]):
            site.addsitedir(folder)


def load(setup: dict[str, Any]) -> Callable[..., object]:
    file, wanted = setup["file"], setup["function"]
    path = f"{setup['folder']}/{file}"
    folder, _, base = path.rpartition("/")
    name = base.rpartition(".")[0]
    while name in sys.modules:
        name += "_"
    sys.path[:0] = dict.fromkeys([folder, setup["folder"]])
    sys.argv = [path]
    # A package too, so that relative imports work.
    module = sys.modules[name] = Module(name)
    members = vars(module)
    members.update(__file__=path, __package__=name, __path__=[folder])
    with open(path, "rb") as source:  # noqa: PTH123 (pathlib is slow to import)
        exec(compile(source.read(), path, "exec", dont_inherit=True), members)

    def is_public_function(key: str) -> bool:
        value = members[key]
        return not key.startswith("_") and not isinstance(value, type) and getattr(value, "__module__", "") == name

    names = [key for key in ([wanted] if wanted else ["run", "main"]) if callable(members.get(key))][:1]
    if not names and not wanted:
        names = [key for key in list(members) if callable(members[key]) and is_public_function(key)]
    if len(names) != 1:
        missing = f"`{wanted}`" if wanted else "`run` or `main`, nor just one public function"
        raise Refusal("INTERNAL", f"`{file}` has no function {missing}")
    function: Callable[..., object] = members[names[0]]
    return function


def check_arguments(function: Callable[..., object], arguments: dict[str, object]) -> None:
    import inspect

    try:
        signature = inspect.signature(function)
    except ValueError:
        return
    try:
        signature.bind(**arguments)
    except TypeError as fault:
        takes = ", ".join(f"`{name}`" for name in signature.parameters) or "no arguments"
        raise Refusal("INVALID_PARAMS", str(fault).replace("'", "`"), f"the skill takes {takes}") from None


def causes(error: BaseException) -> Iterator[BaseException]:
    pending, seen = [error], set()
    while pending:
        cause = pending.pop()
        if id(cause) not in seen:
            seen.add(id(cause))
            yield cause
            earlier = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
            grouped = vars(builtins).get("BaseExceptionGroup", ())
            pending += [earlier] if earlier else []
            pending += getattr(cause, "exceptions", []) if isinstance(cause, grouped) else []


def one_line(error: BaseException) -> str:
    try:
        lines = str(error).strip().splitlines()
    except Exception:
        lines = []
    return ": ".join([type(error).__name__, *lines[:1]])


def describe(error: BaseException, offline: bool) -> dict[str, object]:
    if isinstance(error, SkillError):
        hint = None if error.hint is None else str(error.hint)
        code = str(getattr(error.code, "value", error.code))
        return {"code": code, "message": str(error.message or error), "hint": hint, "data": error.data}
    for cause in causes(error):
        if isinstance(cause, PermissionError):
            return {"code": "PERMISSION_DENIED", "message": one_line(cause)}
        if offline and type(cause).__name__ == "gaierror":
            return {"code": "PERMISSION_DENIED", "message": "the skill looked up a host, and may not use the network"}
    if isinstance(error, FileNotFoundError):
        return {"code": "FILE_NOT_FOUND", "message": one_line(error)}
    if isinstance(error, ImportError):
        hint = "the skill's manifest must list it under `dependencies`; then run `skillpkg install`"
        return {"code": "DEPENDENCY_MISSING", "message": one_line(error), "hint": hint}
    print_traceback(error)
    return {"code": "INTERNAL", "message": one_line(error)}


def print_traceback(error: BaseException) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    sys.__excepthook__(type(error), error.with_traceback(frames), frames)


class Worker:
    def __init__(self, setup: dict[str, Any]) -> None:
        self.setup = setup
        self.function: Callable[..., object] | None = None
        self.loop: AbstractEventLoop | None = None

    def wait_for(self, result: Awaitable[object]) -> object:
        """One loop serves every call, so that what a skill keeps between calls stays usable."""
        if self.loop is None:
            import asyncio

            self.loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self.loop)
        return self.loop.run_until_complete(result)

    def call(self, arguments: dict[str, object]) -> object:
        if self.function is None:
            prepare(self.setup)
            self.function = load(self.setup)
        try:
            result: Any = self.function(**arguments)
            return self.wait_for(result) if hasattr(type(result), "__await__") else result
        except TypeError:
            check_arguments(self.function, arguments)
            raise

    def answer(self, arguments: dict[str, object]) -> bytes:
        try:
            reply = {"data": self.call(arguments)}
        except BaseException as error:
            reply = {
                "error": describe(error, self.setup["offline"]),
                "raised": isinstance(error, SkillError) and not isinstance(error, Refusal),
                "spent": self.function is None or not isinstance(error, Exception),
            }
        try:
            return encode(reply)
        except Exception as fault:
            return encode({"error": {"code": "INVALID_RESULT", "message": f"the result is not JSON: {fault}"}})


def main() -> None:
    # The socket moves to a descriptor that no child inherits, and the skill finds its standard input empty.
    socket = os.dup(0)
    empty = os.open(os.devnull, os.O_RDONLY)
    os.dup2(empty, 0)
    os.close(empty)
    make_scanner: Any = _json.make_scanner
    scan, own_id = make_scanner(JsonSettings), os.getpid()
    with os.fdopen(socket, "rb") as requests, os.fdopen(socket, "wb", closefd=False) as replies:
        setup = scan(requests.readline().decode(), 0)[0]
        worker, mark = Worker(setup), b"\n" + setup["mark"].encode()
        for line in requests:
            reply = worker.answer(scan(line.decode(), 0)[0])
            # A skill that forks returns twice.
            if os.getpid() != own_id:
                os._exit(0)
            replies.write(mark + reply + b"\n")
            replies.flush()


if __name__ == "__main__":
    main()

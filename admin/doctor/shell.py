"""The commands of a shell script, told apart from its comments, its quoted text and its here-documents.

Nothing is run. A script that the shell would reject is read as far as it makes sense.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

DEEPEST = 30  # substitutions within substitutions
MOST_TESTS = 20  # that are remembered of one condition
LONGEST_VALUE = 4096  # Variables that are made of one another could grow without end.

_TOKEN = re.compile(
    r"""(?P<blank>(?:[ \t]|\\\n)+|\#[^\n]*)
      |(?P<newline>\n)
      |<<-?[ \t]*["'\\]?(?P<document>[A-Za-z_][\w-]*)["']?
      |(?P<parentheses>\([ \t]*\))
      |(?P<subshell>[<>]?\()
      |(?P<redirection>\d*(?:&>>?|[<>]&|<<<|>>|>\||[<>])[ \t]*)
      |(?P<operator>;;&?|;&|&&|\|\||[;|&)])""",
    re.X,
)
_PLAIN = re.compile(r"""(?:[^ \t\n;|&()<>"'`\\$]|\$\{[^{}`()\n]*\}|\$(?![('])|(?<==)\([^()`]*\))+""")
_QUOTED = re.compile(r"""(?:[^"`\\$]|\$(?!\())+""")
_SINGLE_QUOTED = re.compile(r"""\$'((?:[^'\\]|\\.)*)'?|'([^']*)'?""", re.S)
_LABEL = re.compile(r"(?:\s|#[^\n]*\n)*+(?!esac\b)\(?([^()\n]*)\)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=(.*)", re.S)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?:\[@\])?\})")
# A test that a disk or a program is there, and the branch for a start or a resume, are as good as no condition.
_EXISTENCE = re.compile(
    r"(?:\[\[?|test) (?:-[bx] |-[ef] (?:/dev/|\$|\S*bin/|\S*\.sh\b)).*|(?:command -v|which|type|hash) .*"
)
# A script leaves if one of these fails, and they seldom do.
_PREPARATION = re.compile(r"(?:cd|pushd|mkdir|flock|exec|modprobe|source|\.) .*")
# A script checks how it was called, and whatever runs it is taken to call it rightly.
_USAGE = re.compile(r"(?:\[\[?|test|case) .*\$(?:\{?(?:[1#]|E?UID\b)|\((?:id -u|whoami|which |command -v)).*")
_USUAL_BRANCH = re.compile(r"\b(?:start|post|resume|thaw|add)\b")
_TESTS = ("[", "[[", "test", "grep")
_FOR_EVER = re.compile(r"[ \t[(]*(?:true\b|:|1\b(?! +-)|sleep\b)")  # after `while`
_OPENERS, _CLOSERS = ("if", "do", "{"), ("fi", "done", "}", "esac")


class Command(NamedTuple):
    words: tuple[str, ...]  # without their quotes, and without assignments and redirections
    line: int  # counted from 0
    is_conditional: bool
    function: str  # the function in whose body it stands, if any
    repeats: bool = False  # it stands in a loop that has no way out


def commands_in(script: str, environment: Mapping[str, str]) -> list[Command]:
    """A variable is filled in if the script gives it just one value, or leaves it as the environment has it."""
    reader = _Reader(script)
    reader.read_list("")
    known = {name: value for name, value in environment.items() if name not in reader.counters}
    for name, values in reader.values.items():
        if len(values) == 1 and "$(" not in values[0] and name not in reader.counters:
            known[name] = _with_values(values[0], known)[:LONGEST_VALUE]
        else:
            known.pop(name, None)
    commands = []
    for command, blocks in reader.commands:
        # A loop's list says nothing of a variable that the script also assigns to.
        loops = [block.loop for block in blocks if block.loop.items and block.loop.variable not in reader.values]
        lists = {loop.variable: [item for word in loop.items for item in _filled_in(word, known)] for loop in loops}
        words = (part for word in command.words for part in _filled_in(word, known))
        with_devices = tuple(part for word in words for part in _devices_for(word, lists))
        commands.append(command._replace(words=with_devices, repeats=any(block.loop.is_endless for block in blocks)))
    return [command for command in commands if command.words]


def _filled_in(word: str, known: Mapping[str, str]) -> list[str]:
    text = _with_values(word, known)
    return text.split() if _VARIABLE.fullmatch(word) else [text]


def _devices_for(word: str, lists: Mapping[str, list[str]]) -> list[str]:
    """All the devices that a word names in the rounds of a loop. Any other word stays as it is."""
    for variable, items in lists.items():
        names = [_with_values(word, {variable: item}) for item in items]
        if names and word not in names and all(name.startswith("/dev/") for name in names):
            return names
    return [word]


def _with_values(text: str, known: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda found: known.get(found[1] or found[2], found[0]), text)


class _Test(NamedTuple):
    text: str  # a command, without any `!`
    is_negated: bool


class _Condition(NamedTuple):
    """The commands whose result decides whether something runs. There are none if it always does."""

    tests: tuple[_Test, ...] = ()
    must_succeed: bool = True

    def is_usually_met(self) -> bool:
        return all(_EXISTENCE.fullmatch(text) and is_negated != self.must_succeed for text, is_negated in self.tests)

    def is_seldom_met(self) -> bool:
        def is_a_mishap(test: _Test) -> bool:
            usually_succeeds = _EXISTENCE.fullmatch(test.text) or _PREPARATION.fullmatch(test.text)
            return bool(usually_succeeds) and test.is_negated == self.must_succeed

        return all(is_a_mishap(test) or _USAGE.fullmatch(test.text) for test in self.tests)


class _Loop(NamedTuple):
    variable: str = ""
    items: tuple[str, ...] = ()  # the words after `in`
    is_endless: bool = False


@dataclass
class _Block:
    keyword: str
    is_conditional: bool = False
    function: str = ""
    condition: _Condition = field(default_factory=_Condition)  # under which its present branch runs
    loop: _Loop = field(default_factory=_Loop)

    def is_as_far_as(self, keyword: str) -> bool:
        """True if a command such as `break` or `exit` leaves this block and no block around it."""
        is_its_loop = self.keyword == "do" and keyword in ("break", "continue")
        return is_its_loop or self.keyword == "(" or bool(self.function)


class _Reader:
    def __init__(self, text: str) -> None:
        self.commands: list[tuple[Command, tuple[_Block, ...]]] = []  # each with the blocks that it stands in
        self.counters: set[str] = set()  # the variables of `for` loops
        self.values: dict[str, list[str]] = defaultdict(list)  # all that each variable is given
        self._text, self._at = text, 0
        self._newlines = [found.start() for found in re.finditer("\n", text)]
        self._script = _Block("")  # It stands around all of the blocks.
        self._blocks: list[_Block] = []
        self._documents: list[str] = []  # the words that end the here-documents which begin on the next line
        self._declared = ""  # the function whose body comes next
        self._loop = _Loop()  # whose body comes next
        self._after = ""  # the operator before the present command
        self._tests: tuple[_Test, ...] = ()  # the latest commands that `&&`, `||` or `|` have joined
        self._condition = _Condition()  # that `&&` or `||` has put on the present command
        self._is_negated = False  # by a `!` before the present command
        self._is_gated = False  # by `||`, or by a test and `&&`
        self._depth = 0

    def read_list(self, closer: str) -> None:
        """Up to the end of the script, or of a subshell or a substitution."""
        words: list[str] = []
        began_at = self._at
        while self._at < len(self._text):
            if closer and self._text[self._at] == closer:
                self._at += 1
                break
            if (token := _TOKEN.match(self._text, self._at)) is None:
                began_at = began_at if words else self._at
                self._take_word(words, closer)
                continue
            self._at = token.end()
            if token["document"]:
                self._documents.append(token["document"])
            elif token["redirection"]:
                self._word(closer)
            elif token["parentheses"]:
                self._declared = words.pop() if words else self._declared
            elif token["subshell"]:
                self._nested(")")
            elif token["newline"] or token["operator"]:
                self._end_command(words, began_at, token[0])
                words = []
        self._end_command(words, began_at, "")

    def _take_word(self, words: list[str], closer: str) -> None:
        word = self._word(closer)
        if words == ["function"]:
            self._declared = word
            words.clear()
        elif words or not self._follow_keyword(word):
            words.append(word)
        if len(words) == 3 and words[::2] == ["case", "in"]:
            self._open("case")
            self._blocks[-1].condition = _Condition((self._test_in(words),))
            words.clear()
            self._read_label()

    def _follow_keyword(self, word: str) -> bool:
        """False if the word is no keyword."""
        if word in _OPENERS:
            self._open(word)
        elif word in _CLOSERS:
            del self._blocks[-1:]
        elif word in ("then", "elif", "else") and self._blocks:
            block = self._blocks[-1]
            block.condition = _Condition(self._tests) if word == "then" else _Condition(block.condition.tests, False)
            is_usual = word == "then" and block.condition.is_usually_met()
            block.is_conditional = block.is_conditional or not is_usual
        elif word == "while":
            self._loop = _Loop(is_endless=bool(_FOR_EVER.match(self._text, self._at)))
        elif word == "!":
            self._is_negated = True
        elif word != "until":
            return False
        return True

    def _open(self, keyword: str) -> None:
        self._blocks.append(_Block(keyword, self._is_gated, self._declared, self._condition))
        self._declared, self._is_gated, self._after, self._condition = "", False, "", _Condition()
        if keyword == "do":
            self._blocks[-1].loop, self._loop = self._loop, _Loop()

    def _read_label(self) -> None:
        if self._blocks and self._blocks[-1].keyword == "case" and (label := _LABEL.match(self._text, self._at)):
            self._at = label.end()
            self._blocks[-1].is_conditional = not _USUAL_BRANCH.search(label[1])

    def _end_command(self, words: list[str], began_at: int, operator: str) -> None:
        if command := self._without_assignments(words):
            is_conditional = self._is_gated or any(block.is_conditional for block in (self._script, *self._blocks))
            function = next((block.function for block in reversed(self._blocks) if block.function), "")
            line = bisect_left(self._newlines, began_at)
            self.commands.append((Command(command, line, is_conditional, function), tuple(self._blocks)))
            if command[0] in ("exit", "return", "break", "continue"):
                self._leave(command[0])
        if words:
            earlier = self._tests[-MOST_TESTS:] if self._after in ("&&", "||", "|") else ()
            self._tests, self._is_negated = (*earlier, self._test_in(words)), False
        is_test = bool(command) and command[0] in _TESTS and not _Condition(self._tests[-1:]).is_usually_met()
        if words or operator != "\n":  # a line that ends in an operator goes on in the next
            goes_on = operator in ("&&", "|") and (self._is_gated or is_test)
            self._after, self._is_gated = operator, goes_on or operator == "||"
            self._condition = _Condition(self._tests, operator == "&&") if operator in ("&&", "||") else _Condition()
        if operator.startswith((";;", ";&")):
            self._read_label()
        while operator == "\n" and self._documents:
            end = re.compile(rf"^\t*{self._documents.pop(0)}$", re.M).search(self._text, self._at)
            self._at = end.end() if end else self._at

    def _leave(self, keyword: str) -> None:
        """Follows a command such as `exit`. Under a guard, the rest of each block that it leaves is conditional."""
        if keyword == "exit" and not self._blocks and not self._condition.tests:
            self._at = len(self._text)
        left = []
        for block in reversed([self._script, *self._blocks]):
            left.append(block)
            if block.is_as_far_as(keyword):
                break
        conditions = [self._condition, *(block.condition for block in left)]
        for place, block in enumerate(left, 1):
            on_the_way = [condition for condition in conditions[:place] if condition.tests]
            if on_the_way and not any(condition.is_seldom_met() for condition in on_the_way):
                block.is_conditional = True
            if keyword != "continue":
                block.loop = block.loop._replace(is_endless=False)

    def _test_in(self, words: list[str]) -> _Test:
        """The test's variables have the values that they were last given, as far as those are known."""
        text = " ".join(word for word in words if word != "!")
        names = (found[1] or found[2] for found in _VARIABLE.finditer(text))
        latest = {name: value for name in names for value in self.values.get(name, [])[-1:] if value}
        return _Test(_with_values(text, latest), self._is_negated != ("!" in words))

    def _without_assignments(self, words: list[str]) -> tuple[str, ...]:
        if words[:1] == ["for"]:
            self.counters.update(words[1:2])
            self._loop = _Loop("".join(words[1:2]), tuple(words[3:]))
            return ()
        if words[:1] == ["read"]:
            for name in words[1:]:
                self.values[name] += ["", ""]  # it takes many values
            return ()
        rest = words[1:] if words[:1] in (["local"], ["export"], ["readonly"], ["declare"]) else words
        for place, word in enumerate(rest):
            if not (assigned := _ASSIGNMENT.fullmatch(word)):
                return tuple(rest[place:])
            self.values[assigned[1]].append(re.sub(r"""^\(|\)$|["']""", "", assigned[2]))
        return ()

    def _word(self, closer: str) -> str:
        """A substitution stays in the word as it is written, and its commands are read too."""
        text, parts, is_quoted = self._text, [], False
        while (at := self._at) < len(text):
            if text[at] == '"':
                is_quoted, self._at = not is_quoted, at + 1
            elif text[at] == "\\":
                parts.append(text[at + 1 : at + 2].strip("\n"))
                self._at = at + 2
            elif text.startswith("$(", at) or (text[at] == "`" and closer != "`"):
                self._at = at + (1 if text[at] == "`" else 2)
                self._nested("`" if text[at] == "`" else ")")
                parts.append(f"$({text[at : self._at].strip('$(`)')})")
            elif not is_quoted and (found := _SINGLE_QUOTED.match(text, at)):
                parts.append(found[1] or found[2] or "")
                self._at = found.end()
            elif found := (_QUOTED if is_quoted else _PLAIN).match(text, at):
                parts.append(found[0])
                self._at = found.end()
            else:
                break
        return "".join(parts)

    def _nested(self, closer: str) -> None:
        if self._depth < DEEPEST:
            outer = len(self._blocks), self._after, self._is_gated, self._tests, self._condition, self._is_negated
            self._depth += 1
            self._open("(")
            self.read_list(closer)
            self._depth -= 1
            blocks, self._after, self._is_gated, self._tests, self._condition, self._is_negated = outer
            del self._blocks[blocks:]

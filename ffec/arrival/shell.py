"""Whether a command prints a file. It is read as text, so it may sit in any kind of script."""

import re

_BEFORE = r"""(?:^|(?<=[\s;&|("'`/=\[])|(?<=\\n))"""
_AFTER = r"""(?=[\s"'`;)]|\\n|$)"""
_AT_COMMAND = r"""(?:^|(?<=[\n;&|("'`])|(?<=\\n)|(?<=xargs )|(?<=sudo )|(?<=exec ))[ \t]{0,40}+"""
_READER = re.compile(
    rf"{_BEFORE}(?:z?cat|bzcat|xzcat|bat|batcat|tac|nl|head|tail|sed|g?awk|jq|yq|xxd|hexdump"
    rf"|diff|colordiff|Get-Content|json\.tool){_AFTER}"
    rf"|{_AT_COMMAND}(?:less|more|type|view|od|strings|cut|paste|sort|uniq|pr|tr|dd|gc|perl)[ \t]"
)
_OPERANDS = re.compile(r"(?:[^\n;&|\\]|\\[^n]){0,300}+")
_WRITES = re.compile(r"\s*+(?:>|<<|-i\b|--in-place)")
_FILE_OPERAND = re.compile(r"""\s[\w./~$-]{0,200}?[A-Za-z_]\.[A-Za-z]\w{0,9}+["']?(?:\s|$)""")
_OTHER_READS = re.compile(
    r"\bgit\b[^\n;&|]{0,120}?\b(?:show|blame|annotate|cat-file|format-patch|log\b[^\n;&|]{0,120}? "
    r"(?:-p|-u|-L|--patch))"
    r"|\.read\(|\.readlines\(|\bread_(?:text|bytes|file)\b|\breadFile|\bFile\.read|\bgetsource\b"
    r"|\bin open\(|\bwith open\([^,\n)]{1,200}+(?:\)|,\s?(?:enc|.r))|\$\(<|\bdone\s?<"
    r"|\bunzip -[pc]|\btar\b[^\n;&|]{0,60}?-\w{0,6}O|/raw/|//raw\.|\bapply_patch\b"
)
_SEARCH = re.compile(rf"{_BEFORE}(?:[efz]?grep|rg|ag|ack|findstr|Select-String){_AFTER}")
_NUMBERS = re.compile(r"\bcat -\w{0,3}[nb]|\bnl\b")


def prints_file(command: str) -> bool:
    return bool(_OTHER_READS.search(command)) or _opens_file(_READER, command)


def searches_files(command: str) -> bool:
    return _opens_file(_SEARCH, command)


def numbers_lines(command: str) -> bool:
    return bool(_NUMBERS.search(command))


def _opens_file(program: re.Pattern[str], command: str) -> bool:
    """Not when it only filters another command's output, or writes."""
    for match in program.finditer(command):
        operands = _OPERANDS.match(command, match.end())
        assert operands
        before = command[max(match.start() - 20, 0) : match.start()].rstrip()
        filters = before.endswith(("|", "|&")) and not before.endswith("||")
        writes = program is _READER and _WRITES.match(operands[0])
        if not writes and (not filters or _FILE_OPERAND.search(operands[0])):
            return True
    return False

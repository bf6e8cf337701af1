"""How bug reports put things. Case is ignored, but within `(?-i:)`."""

PROJECT = r"cutlass|deep_?gemm|flashinfer|triton|dsl\b"
PACKAGES = {"triton": "triton", "flashinfer": "flashinfer-python", "dsl": "nvidia-cutlass-dsl"}
ELSEWHERE = rf"vllm|sglang|inductor|(?:check ?out|clone) (?!.*/(?:{PROJECT})(?![\w-])).*\w/\w"
GPUS = {
    "T4": 75, "V100": 70, "A[18]00": 80, "A10|A40|A6000|30[6-9]0": 86, "L40?S?|L20|40[6-9]0": 89,
    "G?H[128]00|H20": 90, "G?B[12]00": 100, "G?B300": 103, "50[6-9]0|PRO 6000": 120, "GB10": 121,
}  # fmt: skip

PASSES = r"\b(?:work(?:s|ed|ing)|pass(?:es|ed|ing)|good|fine|ok)\b"
FAILS = r"\b(?:fail|break|broke|bad\b|regress|crash|hang|wrong|incorrect|no longer work)"
HEDGES = (
    r"n't|\b(?:not?(?! longer work)|never|stop\w*|if|than|before|after|until|fix\w*|revert\w*)\b"
)
HASH = r"(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{7,40}\b"
REVISION = rf"(?<![\w./+-])(?-i:v?\d\.\d[\w.+-]*(?<!\.)|{HASH})"
LABEL = rf"(?:\W|{PROJECT}|nvidia|cute|version|commit|revision|git|in a|checkout|of)*"
LEAD = rf"(?:^|\b(?:[io]n|at|with|since|good|bad|passing|failing)\b){LABEL}$"
UNRELEASED = r"\b(?:main|master|head|latest|nightly|from source)\b(?! ?\()"

LISTINGS = {
    ".patch": r"^\+\+\+ .*\n@@ ",
    ".py": r"^(?:import \w|from \S+ import | *def \w+\(|[\w.]+(?: = |\().*\)$)",
    ".cu": r"^#include|;$",
    ".mlir": r"\btt\.func",
}
WHOLE = r"^int main|^import \w"
PROMPT = r"^\s*(?:(?:\[.*?\]|[\w@:/~.-]+ ?)?[$#>] +|(?:[*-]|//) )?"
SOURCE = r"(?<!\S)(?:\.\.?/)?(\w[\w.-]{0,99}\.(?:cu|cpp|cc?|py))\b"
_START = r"^(?:\w+=\S* )*(?:\S*/)?"
# One plain word is a target; more are a sentence, such as "make sure it is idle".
MAKE = r"\b(?:make|ninja)(?!.* [a-z]+ [a-z]+)(?: |$)|cmake --build"
BUILD = rf"{_START}(?-i:(?:nvcc|g?cc|\w+\+\+) .*\.(?:cu|cpp|cc?)\b|cmake [-.]|{MAKE})"
_RUNNER = r"(?-i:compute-sanitizer|python3?|(?:py|c)test) (?:-\S|(?!\d\.)\S*(?:\.py|/))"
RUN = rf"^(?:\./|build/)[\w/.-]+(?: |$)|{_START}{_RUNNER}"
SET_UP = rf"^(?:mkdir |export |cd (?!(?:{PROJECT})$))"
SANITIZED = r"^compute-sanitizer(?: --tool[ =](\w+)| --error-exitcode[ =]\d+)* (?!-)"
NEEDS_EDITING = (
    r"(?:^|[ =]|-[IL])(?:~|/(?!usr/)|\.\./\w)|[$|;\\<]|\.\.\.|path.to|your|^cd (?!build$)"
    r"| (?-i:-[IL]) ?(?! |\. |include|tools|examples|/usr/)|^.{1500}|(?: [a-z]+){3}(?: |$)"
    r"|\w\.$|python3? (?:-(?!m pytest)|setup|collect_env)| -o \w+/"
)

_ENDS = (
    rf"(?:{PROJECT}|version|{PASSES}|{FAILS}).{{0,60}}\d\.\d|\d\.\d.{{0,60}}(?:{PASSES}|{FAILS})"
    rf"|(?:\bv|\b(?:[io]n|to|with|from|than|release) \W*)\d+\.\d|^\W*\d\.\d+\.\d|(?<![\w/-]){HASH}"
    rf"|{UNRELEASED}|\b(?:commit|sha|checkout|branch|PR)\b|/(?:pull|tree|blob)/|#\d{{3}}"
)
_TOOLKIT = r"(?:cuda|nvcc|nvrtc|ctk|toolkit).{0,40}\b(?:9|1\d)[.,]|cu(?:da)?.?1\d|\d\.\d.{0,9}cuda"
TOPICS = {
    "bad": _ENDS,
    "good": _ENDS,
    "gpu": rf"(?<![a-z\d])(?:{'|'.join(GPUS)}|[AHM]I?\d+0|sm_?\d\d+[af]?)(?![a-z\d])|\bGPU\W*:"
    r"|[RG]TX|ARCH\w*=|capability|tesla|volta|ampere|\bada\b|hopper|blackwell|spark|\bAMD\b",
    "files": r"^(?=.*http).*(?:gist|paste|/files/|repro|script|code|curl|wget)|\.cu\b"
    r"|python3? \w+\.py|^\W*(?:#include|import \w)",
    "build": r"\b(?:nvcc|c?make|ninja|buil[dt]|compil(?:e|ed|ing))\b(?!:| sure)|install |setup\.py"
    r"|\.sh\b|\s-D\w+=|(?:\+\+|cc) (?:-\w|\S+\.c)",
    "run": r"(?<!\.)\./\w|(?-i:python[\d.]* [^\d ])|\w\.py\b(?!\", line)|\b(?:py|c)?test|example"
    r"|profiler|triton-opt|\b(?:serve|run|running|reproduced?) "
    r"| -o \w|\s--\w+[ =]|(?-i:(?<![\w-])[A-Z]+_\w+=)",
    "sanitizer": r"(?:race|mem|init|sync)check|sanitizer",
    "apply": r"^@@ |```diff|\bpatch|sed -i|(?:chang|modif|replac|edit).{0,99}(?:\.(?:cu|h|py)|:$)",
    "metric": r"slow|faster|\b(?:perf(?!ect)|speed|latency|throughput)|flops|spill|\d ?[mµu]s\b",
    "build_error": r"(?:compil|buil[dt]|link|nvcc|ptxas).{0,60}(?:err|fail|fatal|crash|broke)"
    r"|(?:err|fail|unable|not|n't).{0,30}(?:compil|build)|(?-i:\berror ?[:#C])",
    "over": rf"(?:{'|'.join(PACKAGES)}).{{0,40}}\d\.\d|{_TOOLKIT}",
    "pins": _TOOLKIT,
}
"""The lines that speak of each key. Better one too many than one too few."""

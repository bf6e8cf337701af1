"""How bug reports put things. Case is ignored, but within `(?-i:)`."""

PROJECT = r"cutlass|deep_?gemm|flashinfer|triton|dsl\b"
PACKAGES = {"triton": "triton", "flashinfer": "flashinfer-python", "dsl": "nvidia-cutlass-dsl"}
OTHER_REPO = rf"vllm|sglang|inductor|(?:check ?out|clone) (?!.*/(?:{PROJECT})(?![\w-])).*\w/\w"
GPUS = {
    "V100": 70, "(?-i:T4)": 75, "A[18]00": 80, "(?-i:A10G?|A40)|A6000|RTX ?30[6-9]0": 86,
    "(?-i:L4|L40S?|L20)|RTX ?40[6-9]0": 89, "G?H[128]00|H20": 90, "G?B[12]00": 100, "G?B300": 103,
    "RTX ?50[6-9]0|PRO 6000": 120, "GB10": 121,
}  # fmt: skip
OTHER_GPUS = r"\b(?:MI\d|GTX|RTX ?20|[KMP]\d+0\b)|(?<!RTX)(?<!RTX )\b[345]0[6-9]0"

PASSES = r"\b(?:work(?:s|ed|ing)|pass(?:es|ed|ing)|good|fine|ok)\b"
FAILS = r"\b(?:fail|break|broke|bad\b|regress|crash|hang|wrong|incorrect|no longer work)"
HEDGES = (
    r"n['’]t|\b(?:not?(?! longer work)|never|if|than|unlike|before|after|until)\b"
    r"|\b(?:stop|fix|revert|correct|succe)"
)
_THAT = r"(?:th(?:at|is|ese)|it)\b(?!.*\d\.\d)"
# The command or version beside such words may be the one that passes.
SHOWS_A_PASS = rf"^(?=.*(?:{PASSES}|workaround))(?:#+ |.*:\W*$|.*`(?:python|pytest|\./)|{_THAT})"
HASH = r"(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{7,40}\b"
REVISION = rf"(?<![\w./+-])(?-i:v?\d\.\d[\w.+-]*(?<!\.)|{HASH})"
# The only words that may stand between a revision and its verb.
LABEL = rf"(?:\W|{PROJECT}|nvidia|cute|version|commit|revision|git|in a|checkout|of)*"
LEAD = rf"(?:^|\b(?:[io]n|at|with|since|good|bad|passing|failing)\b){LABEL}$"
UNRELEASED = r"\b(?:main|master|head|latest|nightly|from source)\b(?! ?\()"

LISTINGS = {
    ".patch": r"\Adiff$|^@@ -\d",
    ".py": r"^(?:import \w|from \S+ import | *def \w+\(|[\w.]+(?: = |\().*\)$)",
    ".cu": r"^#include|;$",
    ".mlir": r"\btt\.func",
}
WHOLE_PROGRAM = r"^int main|^import \w"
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
# The reporter's own paths and variables, placeholders, prose, cut lines and typeset quotes.
NEEDS_EDITING = (
    r"(?:^|[ =]|-[IL])(?:~|/(?!usr/)|\.\./\w)|[$|;\\<]|\.\.\.|path.to|your|^cd (?!build$)"
    r"| (?-i:-[IL]) ?(?! |\. |include|tools|examples|/usr/)|^.{1500}|(?: [a-z]+){3}(?: |$)"
    r"|\w\.$|python3? (?:-(?!m pytest)|setup|collect_env)| -o \w+/|[–—‘’“”]"
)

_ENDS = (
    rf"(?:{PROJECT}|version|{PASSES}|{FAILS}).{{0,60}}\d\.\d|\d\.\d.{{0,60}}(?:{PASSES}|{FAILS})"
    rf"|(?:\bv|\b(?:[io]n|to|with|from|than|release) \W*)\d+\.\d|^\W*\d\.\d+\.\d|(?<![\w/-]){HASH}"
    rf"|{UNRELEASED}|\b(?:commit|sha|checkout|branch|PR)\b|/(?:pull|tree|blob)/|#\d{{3}}"
)
TOOLKIT = r"(?:cuda|nvcc|nvrtc|ctk|toolkit).{0,40}\b(?:9|1\d)[.,]|cu(?:da)?.?1\d|\d\.\d.{0,9}cuda"
TOPICS = {
    "bad": _ENDS,
    "good": _ENDS,
    "gpu": rf"(?<![a-z\d])(?:{'|'.join(GPUS)}|[AHM]I?\d+0|sm_?\d\d+[af]?)(?![a-z\d])|\bGPU\W*:"
    rf"|{OTHER_GPUS}|RTX|ARCH\w*=|capability|tesla|volta|turing|ampere|\bada\b|hopper|blackwell"
    r"|spark|jetson|\bAMD\b|gfx\d",
    "files": r"^(?=.*http).*(?:gist|paste|/files/|repro|script|code|curl|wget)|\.cu\b"
    r"|python3? \w+\.py|^\W*(?:#include|import \w)",
    "build": r"\b(?:nvcc|c?make|ninja|buil[dt]|compil(?:e|ed|ing))\b(?!:| sure)|install |setup\.py"
    r"|\.sh\b|\s-D\w+=|(?:\+\+|cc) (?:-\w|\S+\.c)",
    "run": r"(?<!\.)\./\w|(?-i:python[\d.]* [^\d ])|\w\.py\b(?!\", line)|\b(?:py|c)?test|example"
    r"|profiler|triton-opt|\b(?:serve|run|running|reproduced?) "
    r"| -o \w|\s--\w+[ =]|(?-i:(?<![\w-])[A-Z]+_\w+=)",
    "sanitizer": r"(?:race|mem|init|sync)check|sanitizer",
    "apply": r"^@@ |```diff|\bpatch|sed -i"
    r"|(?:chang|modif|replac|edit|\badd(?:ing)? ).{0,99}(?:\.(?:cu|h|py)|:$)",
    "metric": r"slow|faster|\b(?:perf(?!ect)|speed|latency|throughput)|flops|spill|\d ?[mµu]s\b"
    r"|overhead|bandwidth|[GT]B/s",
    "build_error": r"(?:compil|buil[dt]|link|nvcc|ptxas).{0,60}(?:err|fail|fatal|crash|broke)"
    r"|(?:err|fail|unable|not|n['’]t).{0,30}(?:compil|build)|(?-i:\berror ?[:#C])",
    "over": rf"(?:{'|'.join(PACKAGES)}).{{0,40}}\d\.\d|{TOOLKIT}",
    "pins": TOOLKIT,
}
"""The lines that speak of each key. Better one too many than one too few."""

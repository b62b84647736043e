"""Tells what a person typed from what they pasted, and finds the rules among the typed sentences.

Both go by the look of the text, so they decide only what gives way last when room is short.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import groupby

from dost_plugin.reading.clipping import clip
from dost_plugin.reading.text import shorten_prose

# These words mark a sentence as a lasting instruction. A `*` stands for the rest of a word, or for any
# neighbour in a script without spaces. A `^` is the start of the sentence, where a negation is an order.
_FIRM_WORDS = {
    "English": "never, always, must, mustn't, ^do not, ^don't, ^dont, please do not, please don't, "
    "from now on, forbidden, not allowed, only use, under no, off-limits, off limits, stay out,"
    " stay away, keep out, hands off, ^avoid, untouched",
    "German": "nie, niemals, immer, keinesfalls, auf keinen fall, verboten, ab jetzt, darf nicht, darfst",
    "Dutch": "nooit, altijd, verboden, mag niet",
    "Nordic": "aldrig, aldri, alltid, altid, får inte, må ikke",
    "Finnish, Estonian": "älä, älkää, koskaan, aina, ära, kunagi, alati",
    "French": "jamais, toujours, interdit*, désormais, ^ne",
    "Spanish, Portuguese": "nunca, jamás, jamais, siempre, sempre, prohibido, proibido, ^não",
    "Italian": "mai, sempre, vietato, ^non",
    "Romanian": "niciodată, întotdeauna, mereu, interzis*, ^nu",
    "Polish, Czech, Slovak": "nigdy, zawsze, nie wolno, nikdy, vždy*, nesmí*",
    "South Slavic": "nikad*, nikoli, uvijek, uvek, nemoj*, никад*, никога, винаги, увек",
    "Russian, Ukrainian": "никогда, всегда, нельзя, запрещ*, ни в коем, ніколи, завжди, заборон*, ^не",
    "Baltic": "niekada, visada, nekad, vienmēr",
    "Hungarian": "soha, sose*, mindig, tilos",
    "Greek": "ποτέ, πάντα, μην, απαγορεύ*",
    "Turkish": "asla, sakın, hiçbir zaman, her zaman, daima, kesinlikle, yasak*",
    "Arabic": "*أبد*, *ابدا*, *دائم*, *ممنوع*, إياك, *مطلق*, يجب, ^لا",
    "Persian, Urdu": "هرگز, ہرگز, همیشه, ہمیشہ, نباید, هیچ*, کبھی, مت",
    "Hebrew": "לעולם, אף פעם, תמיד, אסור, ^אל",
    "Hindi, Marathi": "*कभी*, *हमेशा*, मत, *कधीही*, *नेहमी*, *नका*",
    "Bengali": "*কখন*, *সবসময়*, *সর্বদা*, *নিষেধ*",
    "Punjabi, Gujarati": "*ਕਦੇ*, *ਹਮੇਸ਼ਾ*, *ક્યારેય*, *હંમેશા*",
    "Tamil, Telugu": "*ஒருபோதும்*, *எப்போதும்*, *வேண்டாம்*, *கூடாது*, *ఎప్పుడూ*, *ఎల్లప్పుడూ*, *వద్దు*",
    "Kannada, Malayalam": "*ಎಂದಿಗೂ*, *ಯಾವಾಗಲೂ*, *ഒരിക്കലും*, *എപ്പോഴും*",
    "Thai": "*ห้าม*, *อย่า*, *เสมอ*, *เด็ดขาด*",
    "Vietnamese": "đừng, không bao giờ, không được, luôn, tuyệt đối, cấm",
    "Indonesian, Malay, Filipino": "jangan*, selalu, sentiasa, dilarang, harus, huwag, palagi*",
    "Chinese": "*不要*, *禁止*, *必须*, *必須*, *永远*, *永遠*, *绝不*, *絕不*,"
    " *不得*, *不许*, *不准*, *千万*, *务必*, *勿*, *始终*",
    "Japanese": "*ないで*, *絶対*, *決して*, *必ず*, *常に*, *ないこと*, *いけません*, *いけない*",
    "Korean": "*절대*, *항상*, *반드시*, *지 마*, *지마*, *금지*",
}
_MILD_WORDS = {
    "English": "do not, don't, dont, should*, avoid, remember, make sure, only, alone, instead, prefer, rule",
    "Other": "nicht, kein*, niet, inte, ikke, pas, no, não, non, не, لا, *नहीं*, *别*, *別*, *不能*",
}
_STARTS = {"^": r"^\W{0,9}(?:\d{1,3}\W{1,3})?", "*": ""}

_BULLET = re.compile(r"\s{0,8}(?:[-*•]|\d{1,3}[.)]) +")
_PRINTED = re.compile(
    r"\W{0,2}(?:\d{2,4}[-/:.]\d\d[-/:.]\d\d|\w{3} +\d\d? \d\d:\d\d)"  # a date or a time
    r"|\S{1,300}[:(]\d+[:,)]|\[[^\]]{1,80}\][ :\[]|[{}<$+@|]|//|\t|    "
)
_SENTENCE_END = re.compile(r"(?<=[.!?।؟۔])\s+|(?<=[。！？])")
_ALIKE = 4  # so many lines that start alike come from a program
_LONGEST_RULE = 500
_LONGEST = 200_000


def _word_pattern(words: dict[str, str]) -> re.Pattern[str]:
    """Compile the words. They are grouped by how they start and end, so that each place is tested once."""
    groups: dict[tuple[str, str], list[str]] = {}
    for word in dict.fromkeys(word.strip() for line in words.values() for word in line.split(",")):
        ends = _STARTS.get(word[0], r"\b"), "" if word[-1] == "*" else r"(?!\w)"
        groups.setdefault(ends, []).append(re.escape(word.strip("*^")).replace("'", "['’]"))
    choices = (f"{start}(?:{'|'.join(group)}){end}" for (start, end), group in groups.items())
    return re.compile("|".join(choices), re.IGNORECASE)


def without_pastes(text: str, length: int, paste_length: int, hint: str) -> str:
    """Shorten a message to about `length` characters, of which at most `paste_length` were pasted."""
    runs = [
        (typed, "\n".join(line for line, _ in run)) for typed, run in groupby(_lines(text), lambda x: x[1])
    ]
    spare = min(paste_length, length - sum(len(run) for typed, run in runs if typed))
    each = max(spare // max(sum(not typed for typed, _ in runs), 1), 200)
    return shorten_prose(
        "\n".join(run if typed else clip(run, each, hint) for typed, run in runs), length + 400, hint
    )


def find_rules(text: str) -> tuple[list[str], list[str]]:
    """Return the typed sentences that read as lasting instructions: first the firm ones, then all of them."""
    firm, mild = _patterns()
    lines = (line for line, typed in _lines(text) if typed)
    sentences = dict.fromkeys(piece.strip() for line in lines for piece in _SENTENCE_END.split(line))
    found = [s for s in sentences if len(s) < _LONGEST_RULE and (firm.search(s) or mild.search(s))]
    return [sentence for sentence in found if firm.search(sentence)], found


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    return _word_pattern(_FIRM_WORDS), _word_pattern(_MILD_WORDS)


def _lines(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each line, and whether it looks typed."""
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]}\n[… cut.]\n{text[-_LONGEST // 2 :]}"
    lines = text.split("\n")
    shapes = [re.sub(r"\d+", "0", line[:200]) for line in lines]
    starts = Counter(shape.partition(" ")[0] for shape in shapes)
    repeats = Counter(shapes)
    fenced = False
    typed = True
    for line, shape in zip(lines, shapes, strict=True):
        start = shape.partition(" ")[0]
        if line.lstrip().startswith("```"):
            fenced = not fenced
            typed = False
        elif fenced or _BULLET.match(line):
            typed = not fenced
        elif line.strip():  # a blank line goes with the one before
            label = not (start.isalpha() and (len(start) == 1 or not start.isupper()))  # WARN, pkg:, #0
            alike = repeats[shape] >= _ALIKE or (label and starts[start] >= _ALIKE)
            typed = not (alike or _PRINTED.match(line))
        yield line, typed

"""The words by which a plain-text transcript's speaker tags and header lines are told from its speech."""

import re
import unicodedata

from experiments.corpus.formats import marks
from experiments.corpus.formats.tables import key


def _keys(words: str) -> set[str]:
    return set(map(key, words.split()))


PARTICIPANTS = {
    *marks.PARTICIPANT,
    *_keys("""client interviewee respondent pt ppt paciente participante sujeto entrevistado entrevistada patiente
    sujet patientin proband probandin teilnehmer teilnehmerin paziente partecipante patiënt deelnemer pacjent ασθενής
    ασθενης пациент пациентка испытуемый 患者 病人 被试 被試 受试者 受試者 受访者 受訪者 参与者 被験者 参加者 환자
    참가자"""),
}
# No description of a picture, and no list of words, has one of these on a line of its own.
UNMISTAKABLE = {"interviewer", "interviewee", "investigator", "examiner", "experimenter", "inv", "oth"}
OTHERS = {
    *marks.INTERVIEWER,
    *_keys("""experimenter researcher therapist assessor tester rater moderator facilitator psychologist
    neuropsychologist psychiatrist geriatrician slt
    neurologist physician nurse dr slp caregiver carer spouse wife husband daughter son entrevistador entrevistadora
    investigador investigadora examinador examinadora doctora médico médica terapeuta enquêteur enquêtrice examinateur
    examinatrice médecin docteur interviewerin arzt ärztin untersucher untersucherin intervistatore
    intervistatrice esaminatore medico onderzoeker arts lekarz γιατρός εξεταστής врач интервьюер
    医生 醫生 医师 醫師 主试 主試 访谈者 訪談者 采访者 研究者 研究员
    家属 家屬 医師 検査者 의사 검사자"""),
}
NUMBERED = re.compile(
    r"(?:speaker|spk|spkr|sprecher|locuteur|hablante|orador|说话人|发言人|話者)(?:\d+|[a-z])|unknownspeaker\d*"
)

# These words are common in speech, and rare in names, titles and the values of a header.
SPOKEN = re.compile(
    r"(?i:^(?:the|an?|and|but|or|in|on|at|about|around|like|first|second|next|one|two|three)\b(?!-))"
    r"|(?<![\w'.-])(?:I(?= [a-z]|')|(?![A-Z]{2}\b)(?i:i(?= [a-z]|')|you|he|she|it|we|they|my|me|there|here|that"
    r"|this|these|what|is|are|was|were|says?|said|see|look|um+|uh+|er+m?|ah|oh|hm+|mm+|mhm|well|so|now|then"
    r"|also|maybe|anyway|okay|ok|yes|yeah|no|sorry|thanks|alright|actually|honestly|basically|finally"
    r"|plus|because|wait|listen|(?-i:Right)|dit|dice|dijo|disse|diz|sagte?|zegt))(?![\w-])"
    r"|^[我你他她它这這那嗯呃啊]|.[说說问問是有]$"
)
PERSONAL = re.compile(r"\b(?:I|(?i:i'\w+|my|me|we|um+|uh+|erm?))\b|我")
EVENTS = re.compile(
    r"laugh|cough|sigh|pause|silen|noise|audible|unclear|intelligible|crosstalk|buzz|beep|music|sound|throat|second|笑",
    re.IGNORECASE,
)

# A header's fields and values. The clinical ones give the label away, and mark a line as a header by themselves.
CLINICAL = r"""(?-i:AD|HC|NC|CN|ID)|mci|mmse|moca|cdr|ace-?(?:iii|r)|dx|dob|diagnos\w*|diagn[óo]sti\w*|alzheimer'?s?
    |dementia|demen[cz]\w*|d[ée]mence|probable(?:ad)?|transcript(?:ion)?|webvtt|διάγνωση|диагноз|진단
    |诊断|診斷|診断|痴呆症?|失智症?|阿尔茨海默[病症]?|认知障碍"""
FREE_FIELDS = r"notes?|comments?|remarks?|summary|keywords|impressions?|observations?|history|task|title|备注|備註"
FIELDS = rf"""{FREE_FIELDS}|age|aged|sex|gender|date|time|birth|group|class|label|status|condition|cohort|score
    |education|name|code|number|study|site|location|visit|session|interview|recording|recorded|audio|file(?:name)?
    |duration|length|language|kind|transcriber|speakers|participants|attendees|page|part|test|subject|participant
    |patient|speaker|case|handedness
    |controls?|healthy|normal|possible|mild|moderate|severe|cognitive(?:ly)?|impair(?:ed|ment)|vascular|disease
    |male|female|years?|old|baseline|cookie|theft|picture|description|semantic|phonemic|verbal|fluency|edad|sexo
    |fecha|grupo|nombre|âge|sexe|groupe|nom|alter|geschlecht|datum|gruppe|età|ηλικία|φύλο|возраст|пол
    |姓名|年龄|年齡|年齢|性别|性別|编号|編號|日期|组别|組別|分组|对照组?|得分|岁|图片描述|看图说话|任务|组|患者|被试"""
_BETWEEN = r"the|of|right|with|and|for|type|no|[mf]|男|女|分|\w+(?:uary|ober|ember)|march|april|may|june|july|august"
_TERM = re.compile(
    rf"(?:(?P<clinical>{CLINICAL})|(?P<field>{FIELDS})|{_BETWEEN})"
    r"(?:(?![^\W\d_])|(?<=[\u4e00-\u9fff])|(?=[\u4e00-\u9fff]))",
    re.IGNORECASE | re.VERBOSE,
)
_FILLING = re.compile(r"[\W_]+|[A-Za-z]{0,6}\d[^\W\u4e00-\u9fff]*|(?<=\.)(?:wav|mp3|m4a|flac|mp4|txt|docx?)\b")


def role(tag: str) -> str | None:
    """Return "participant" or "other" if ``tag`` names a known role, with or without a number, and otherwise None."""
    name = key(re.sub(r"[ _#-]+[A-Za-z]{0,4}[-_]?\d+$|\d+$", "", unicodedata.normalize("NFKC", tag)))
    return "participant" if name in PARTICIPANTS else "other" if name in OTHERS else None


def is_unmistakable(tag: str) -> bool:
    """Tell whether ``tag`` can only be a speaker's tag, as "Interviewer" and "Speaker 2" can."""
    return key(tag).rstrip("0123456789") in UNMISTAKABLE or bool(NUMBERED.fullmatch(key(tag)))


def is_name(text: str) -> bool:
    """Tell whether ``text`` looks like a name or a code: a few words, none of them spoken or in lower case."""
    if len(text) == 1:
        return not text.islower() and not SPOKEN.search(text) or text in "AI"
    words = [word for word in text.split() if word not in ("van", "von", "de", "da", "der", "den", "la", "le", "del")]
    short = len(words) <= 4 and len(re.findall(r"[\u3040-\u9fff]", text)) <= 5 and len(text) <= 40
    return short and not SPOKEN.search(text) and not any(word[0].islower() for word in words)


def header_terms(text: str) -> list[str] | None:
    """Return the kind, "clinical" or "field", of each header term in ``text``, or None if it has other words too."""
    kinds, position = [], 0
    while position < len(text):
        if not (match := _TERM.match(text, position) or _FILLING.match(text, position)):
            return None
        kinds += [match.lastgroup] if match.lastgroup else []
        position = match.end()
    return kinds

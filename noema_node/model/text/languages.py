"""Guess a passage's languages from its commonest words, and stem words with Snowball.

Each script is judged by itself, so Russian with English terms has both stemmed. A wrong guess
costs only the other forms of a word, because a query is stemmed in every language of the index.
"""

# ruff: noqa: E501

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from noema_node import lazy

ENGLISH = "porter"
UNSTEMMED = "none"

# By script, the language to assume comes first. Each has letters that suggest it, and then its
# commonest words. The index stores a language by its place here, so add new ones at the end.
_LANGUAGES = (
    (ENGLISH, "latin", "", "the of and to is in that it for was with on as are be this have from or by not at you we i my an but they he she has had do so me no a if will can all were been its our what who am than some"),
    ("german", "latin", "äöüß", "der die das und ist nicht ein eine einer einen dem den des mit von zu im auf für sich auch wird wurde sind ich wir sie es bei nach aus wie oder aber war als welche wer wann"),
    ("french", "latin", "éèêàçœùî", "le la les des du de et est une un dans que qui pour pas sur au aux ce il elle nous vous je avec sont été par plus en ne se quel quelle cette ont"),
    ("spanish", "latin", "ñáíóúé¿", "el la los las de del y que en un una es por con para se su al lo como más pero fue son está sus muy qué cuál este esta hay"),
    ("portuguese", "latin", "ãõçáéêó", "o os de da do das dos e que em um uma é não para com no na por se ao foi mais como mas são está seu sua você nas nos"),
    ("italian", "latin", "àèìòù", "il lo la gli le di del della dei delle e è che in un una per non con sono nel nella si da al alla più ma anche questo come ho"),
    ("dutch", "latin", "ëï", "de het een en van is dat niet op te zijn voor met die er aan ook als bij maar om wordt werd naar ik wij deze heeft uit"),
    ("swedish", "latin", "åäö", "och att det är som en ett på av för med till den inte har de om jag vi var från men också sig kan när"),
    ("norwegian", "latin", "æøå", "og å det er som en et på av for med til den ikke har de om jeg vi var fra men også seg ble etter noe hva"),
    ("danish", "latin", "æøå", "og at det er som en et på af for med til den ikke har de om jeg vi var fra men også sig blev efter noget hvad"),
    ("finnish", "latin", "äö", "ja on ei että se oli ovat mutta kun myös tai joka jotka kanssa hän minä tämä ole sen kuin ovat vain jos niin mikä"),
    ("estonian", "latin", "õäöü", "ja on ei et see oli ka aga kui või mis kes ning ta ma oma seda mida siis kõik väga pärast"),
    ("hungarian", "latin", "őűáéö", "a az és hogy nem egy is van volt meg de ez azt már csak vagy mint még el ki után között vannak"),
    ("turkish", "latin", "ğışçöü", "ve bir bu için ile da de çok daha olarak olan en gibi ama ne değil var sonra kadar her ben mi nedir hangi tarafından"),
    ("polish", "latin", "łąęśżźćń", "i w z na się nie jest że do to od po jak ale dla przez są był była oraz czy tak który która już tym"),
    ("czech", "latin", "řěůčšžý", "a v se na je že s z do to pro ale jako jsou byl byla nebo také který která jsem už když ve od není"),
    ("romanian", "latin", "ășțâîşţ", "și şi de la în un o este cu pe care din nu că pentru au se al mai sunt fost sau dar ce lui prin"),
    ("catalan", "latin", "àèòçï·", "el la els les de del dels i que en un una és per amb no al com més però va són aquest aquesta hi ha"),
    ("indonesian", "latin", "", "yang dan di ini itu dengan untuk dari tidak adalah pada dalam ke akan saya kami ada juga oleh atau sudah bisa"),
    ("irish", "latin", "áéíóú", "agus an na ar is tá bhí le ag sé sí go ní sa atá mé seo sin ach chun leis níl"),
    ("lithuanian", "latin", "ėįųūąę", "ir yra kad su į iš buvo bet tai kaip ar jis ji aš apie nuo per taip jo savo labai"),
    ("basque", "latin", "", "eta da ez bat du dira zen baina ere hau dute izan bere edo dago egin ditu zuen oso"),
    ("esperanto", "latin", "ĉĝĥĵŝŭ", "la kaj de en estas al ne mi ke por kun sed estis ĉi tiu li ŝi ni pri kiu"),
    ("sesotho", "latin", "", "ho le ka ea ba ha ke hore tse sa mme empa bona eo ena haholo joalo batho"),
    ("serbian", "latin", "đćčšž", "i je u se na da su za od sa koji koja ali nije kao iz bio ili što sam će smo biti"),
    (UNSTEMMED, "latin", "ơưđăạảấầậắặếềểệịọốồổộớờởợụủứừửữự", "và của là các có được trong không một những cho với đã này người để"),
    ("russian", "cyrillic", "ыэъё", "и в не на что с по это как из к от но для был была он она они я мы или где когда"),
    ("serbian", "cyrillic", "ђјљњћџ", "и је у се на да су за од са који која али није као што"),
    ("arabic", "arabic", "ةىكي", "في من على إلى أن عن مع هذا هذه التي الذي ما كان هو هي لا ماذا متى"),
    ("persian", "arabic", "پچژگکی", "و در به از که این را با است برای آن یک شد بود"),
    ("hindi", "devanagari", "", "के में की है और से को का एक यह हैं पर था ने लिए क्या किस"),
    ("nepali", "devanagari", "", "र छ हो मा पनि यो छन् थियो भएको गर्न लागि गरेको"),
    ("greek", "greek", "", "και το η ο της του την να σε με που για από τα των είναι"),
    ("armenian", "armenian", "", "և է են որ այս էր"),
    ("yiddish", "hebrew", "", "און די דער איז"),
    ("tamil", "tamil", "", "ஒரு மற்றும் இந்த"),
)  # fmt: skip
_SCRIPTS = (
    (0x2AF, "latin"),
    (0x3FF, "greek"),
    (0x52F, "cyrillic"),
    (0x58F, "armenian"),
    (0x5FF, "hebrew"),
    (0x6FF, "arabic"),
    (0x8FF, ""),
    (0x97F, "devanagari"),
    (0xB7F, ""),
    (0xBFF, "tamil"),
    (0x1DFF, ""),
    (0x1EFF, "latin"),
    (0x1FFF, "greek"),
)
_USING: dict[str, list[int]] = defaultdict(list)
for _place, (*_, _words) in enumerate(_LANGUAGES):
    for _word in {*_words.split()}:
        _USING[_word].append(_place)
_FOREIGN = frozenset(word for word, places in _USING.items() if places[0] and len(word) > 1)
_LETTERS = lazy.pattern(r"[^\W\d_]")
_stemmers = threading.local()

# A language is its place in the table. English has 0.
Language = int


@lru_cache(50_000)
def script_of(word: str) -> str:
    """It is empty for a script that has no stemmer."""
    letter = _LETTERS.search(word)
    point = ord(letter[0]) if letter else 0
    return next((script for last, script in _SCRIPTS if point <= last), "")


def script(language: Language) -> str:
    return _LANGUAGES[language][1]


def may_be_foreign(text: str) -> bool:
    """A quick test that nearly all English passes."""
    return len(_FOREIGN.intersection(text.lower().split())) > 1


def guess(words: Iterable[str]) -> dict[str, Language]:
    """The language for each script, from words in lower case."""
    votes: Counter[Language] = Counter()
    distinct = {*words}
    for word in distinct.intersection(_USING):
        votes.update(_USING[word])
    letters, best = {*"".join(distinct)}, dict[str, tuple[float, Language]]()
    for language, (_, its_script, its_letters, _) in enumerate(_LANGUAGES):
        score = votes[language] + min(3, len(letters.intersection(its_letters))) * 0.6
        # In a longer text, one word may be a name or a variable, and one accent a loanword's.
        score = score if score > 1.5 or len(distinct) <= 6 else 0
        if its_script not in best or score > best[its_script][0]:
            best[its_script] = score, language
    return {its_script: language for its_script, (_, language) in best.items()}


def may_be_english(words: Iterable[str], language: Language) -> bool:
    """Whether words that were guessed to be in a language are too few or too mixed to be sure."""
    using = [_USING[word] for word in _USING.keys() & words]
    theirs = sum(language in places and len(places) < 6 for places in using)
    return theirs < 3 + 3 * sum(places == [0] for places in using)


def latin_language(text: str) -> str:
    """The name of the language that a text's Latin letters are in. It is empty for English."""
    if text.isascii() and not may_be_foreign(text):
        return ""
    language = guess(re.findall(r"\w+", text.lower()))["latin"]
    return _LANGUAGES[language][0] if language else ""


def of_sentence(words: list[str]) -> set[Language]:
    """The languages whose commonest words a query can do without, if it is long enough to tell.

    English has a longer list elsewhere. In Vietnamese, such words are also halves of others.
    """
    found = guess(words).values() if len(words) > 3 else ()
    return {one for one in found if _LANGUAGES[one][0] not in (ENGLISH, UNSTEMMED)}


def is_common(word: str, among: set[Language]) -> bool:
    return not among.isdisjoint(_USING.get(word, ()))


def stem(word: str, language: Language) -> str:
    if (name := _LANGUAGES[language][0]) == UNSTEMMED:
        return word
    # A stemmer is not safe to share between threads.
    stemmers: dict[str, Any] = vars(_stemmers)
    if name not in stemmers:
        import Stemmer

        stemmers[name] = Stemmer.Stemmer(name, 0)
    return str(stemmers[name].stemWord(word)) or word

"""The English words that are too usual in a coding prompt to say what it is about.

A project has too few memories for their own counts to show that.
"""

from functools import lru_cache

from noema_node import lazy
from noema_node.model.text.terms import STOP_WORDS

# Words that only hold a request together.
_FILLER = STOP_WORDS.union(
    """above actually again ago ahead almost along already always another anymore anyone anything
    anyway anywhere around ask away back bad basically behind below best better between big bit
    btw can't cant come cool couldn't currently didn't different doesn't doesnt don't done dont
    down either else enough etc even ever every everything exactly far few fine first get give go
    going gone good got great guess happen help here hey hi hmm however i'd i'll i'm i've idea im
    instead isn't it's ive keep kind know last later least less let let's lets like little long
    look lot made make many may maybe mean might much must need never new next nice no none nope not
    nothing now off often ok okay old once one only out over own per perhaps please pls pretty
    probably proper put quick quite rather real really right said same say see seem several shall
    short shouldn't simple since small somehow someone something sometimes somewhere soon sorry
    sort still stuff sure take tell thank that's thing think though thought three through thus
    today together tomorrow took try two under unless until up use via want wasn't way we're well
    went what's whats whether whole within without won't wonder work wrong yeah yep yes yesterday
    yet""".split()  # noqa: SIM905
)
# Words of any program, and of any day.
_ORDINARY = frozenset(
    """able accept access account across action active add address adjust allow amount answer api
    app appear application apply approach area arg argument array attribute available avoid bar
    base basic begin behavior behaviour block body bool boolean bottom box branch break bring broke
    broken bug build built bump button call case catch cause change character check choose class
    clean cleanup clear click client close code codebase color colour column command comment commit
    common compare compile complete component condition config configuration configure confirm
    connect const constant contain content context continue convert copy correct count cover crash
    create current custom data date day debug decide default define delete depend dependency
    describe description design detail dev diff dir directory disable display doc docstring
    document documentation draft drop duplicate early easy edge edit element empty enable end
    ensure enter entry enum error event example exception exist exit expect explain export extra
    extract fail failure false fast feature fetch field figure file fill filter final find finish
    fix flag flow folder follow form format found four full func function general generate global
    group handle handler hard header heading helper hide high hit hold home hour id ignore
    implement implementation import improve include indent info information inline input insert
    inside install instance int interface invalid issue item job key label large late latest layout
    leave left length level lib library limit line link lint list load local log logic loop low
    main manual map mark match max member menu merge message method min minute miss missing mode
    model modify module month move multiple name nest nil normal note null number object open
    option optional order original output package page pair param parameter parse part pass paste
    path pattern people person pick piece place plain plan point position possible pr prefer
    prepare present previous print private problem process produce program project property provide
    public pull push question raise ran range read readable readme ready reason receive recent
    record reduce refactor reference remove rename render repeat replace repo report repository
    request require reset resolve response rest result return revert review rewrite root row rule
    run safe save screen script search second section select send sent separate server service set
    setting setup share show side simplify single size skip slow source space special specific
    split src stage stand standard start state statement status stay step stop store str string
    struct structure style suggest suite summarize summary support swap switch system tab table tag
    task team template term test text throw tidy time title todo tool top total touch true turn
    type typo undefined understand undo unit unused update user util valid value var variable
    version view wait walk warn warning week window word wrap write written wrote year
    zero""".split()  # noqa: SIM905
)
_ENDING = lazy.pattern(r"(?:ies|ied|ing|ed|es|er|est|ly|s)$")


def _forms(word: str) -> set[str]:
    word = word.lower().replace("’", "'")
    root = _ENDING.sub("", word)
    undoubled = root[:-1] if root[-2:] == root[-1:] * 2 else root
    return {word, word.removesuffix("s")} | (
        {root, root + "e", root + "y", undoubled} if root != word else set()
    )


def is_filler(word: str) -> bool:
    return (len(word) < 2 or (word.isdigit() and len(word) < 3)) or not _FILLER.isdisjoint(
        _forms(word)
    )


def is_ordinary(word: str) -> bool:
    return not _ORDINARY.isdisjoint(_forms(word))


@lru_cache(10_000)
def is_known(word: str) -> bool:
    return is_filler(word) or is_ordinary(word)

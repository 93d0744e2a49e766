"""What the guide to removing data says, written plainly and with no code of turnlog's. It remembers the erased."""

from dataclasses import dataclass, field, replace


@dataclass(eq=False)
class Chat:
    id: str
    owner: str | None = None
    parent: "Chat | None" = None
    source: "Chat | None" = None
    copied: int = 0  # how many of its steps are copies
    steps: list = field(default_factory=list)
    is_erased: bool = False
    has_hold: bool = False

    @property
    def is_covered(self):
        return self.has_hold or (self.parent is not None and self.parent.is_covered)

    @property
    def above(self):
        return self.parent or self.source

    @property
    def person(self):
        return self.owner or (self.above and self.above.person)

    @property
    def words(self):
        return {word for step in self.steps for word in step.words}

    def descends_from(self, other):
        return self is other or (self.above is not None and self.above.descends_from(other))

    def depends_on(self, other):
        return self is other or (self.owner is None and self.parent is not None and self.parent.depends_on(other))

    def copied_from(self, is_wanted):
        """How many of its steps are copies of those of a conversation that is wanted."""
        if self.source is None:
            return 0
        return self.copied if is_wanted(self.source) else min(self.copied, self.source.copied_from(is_wanted))


@dataclass
class Step:
    kind: str
    words: set
    version: int  # of the conversation afterwards
    owner: str | None  # the same
    home: Chat  # where it was written
    is_deferred: bool = False  # it is withheld, and a hold has kept its words


class Family:
    def __init__(self):
        self.chats = []

    @property
    def living(self):
        return [chat for chat in self.chats if not chat.is_erased]

    @property
    def words(self):
        return {word for chat in self.living for word in chat.words}

    def add(self, chat):
        self.chats.append(chat)
        return chat

    def fork(self, source, id, steps):
        copies = [
            replace(step, words=set() if step.kind == "hold" else set(step.words)) for step in source.steps[:steps]
        ]
        return self.add(Chat(id, source.owner, source=source, copied=steps, steps=copies))

    def redact(self, root, words):
        for chat in self.living:
            for step in chat.steps if chat.descends_from(root) else ():
                step.words -= words

    def erase_step(self, root, place):
        for chat in self.living:
            if chat is root or chat.copied_from(lambda source: source is root) > place:
                chat.steps[place].is_deferred = True
                if not chat.is_covered:
                    chat.steps[place].words.clear()

    def complete(self, is_reached):
        """Returns whether a word has gone."""
        chats = [chat for chat in self.living if is_reached(chat) and not chat.is_covered]
        due = [step for chat in chats for step in chat.steps if step.is_deferred and step.words]
        for step in due:
            step.words.clear()
        return bool(due)

    def is_kept(self, is_reached):
        return any(chat.is_covered for chat in self.living if is_reached(chat))

    def erase(self, root):
        for chat in self.living:
            chat.is_erased = chat.depends_on(root)

    def erase_person(self, person):
        """Returns how many forks have lost words."""
        cut = 0
        for chat in self.living:
            chat.is_erased = chat.person == person
            if not chat.is_erased and (copied := chat.copied_from(lambda source: source.person == person)):
                writers = {step.home: step.owner for step in chat.steps}
                lost = [step for step in chat.steps[:copied] if not chat.owner or writers[step.home] != chat.owner]
                lost += [step for step in chat.steps if step.kind == "summary"]
                for step in chat.steps:
                    step.owner = None if step.owner == person else step.owner
                cut += any(step.words for step in lost)
                for step in lost:
                    step.words.clear()
        return cut

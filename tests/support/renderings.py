"""Saved renderings in conversations that are too short to have them."""

from turnlog.projections.transcript import saved
from turnlog.services.reads.saver import Saver


def save_at_once(monkeypatch):
    """A read then returns only after its save."""
    monkeypatch.setattr(Saver, "save", lambda saver, write: saver._database.write(write))


def save_often(monkeypatch):
    save_at_once(monkeypatch)
    monkeypatch.setattr(saved, "FIRST_SAVE", 1)
    monkeypatch.setattr(saved, "FEWEST_STEPS", 0)

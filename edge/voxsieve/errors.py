"""Everything that a user can get wrong raises a subclass of `VoxsieveError`."""


class VoxsieveError(Exception):
    """The root of the package's errors. The message is one line that names the cause."""


class AudioError(VoxsieveError):
    """A recording is missing, damaged or past a limit."""


class TooLittleSpeechError(AudioError):
    """An enrolment holds no speech, or not enough."""


class AnotherPersonError(AudioError):
    """Some of an enrolment's speech is clearly another person's. `force` stores it all the same."""


class OptionError(VoxsieveError):
    """An option has a value that cannot be used."""


class BadNameError(VoxsieveError):
    """A speaker's name is empty, too long or misleading, or holds control characters."""


class FormatError(VoxsieveError):
    """A model, export or bit file is missing, damaged or from a newer version."""


class WriteError(VoxsieveError):
    """A file could not be written, or would replace one that exists."""


class GalleryError(VoxsieveError):
    """A gallery cannot be opened, read or changed."""


class UnknownSpeakerError(GalleryError):
    """Nobody is enrolled under the name."""


class EmptyGalleryError(GalleryError):
    """A query was put to a gallery that holds nobody."""


class ImpossibleChangeError(GalleryError):
    """There is nothing to undo, the new name is taken, or the result to confirm is not this gallery's."""


class LargeModelError(GalleryError):
    """The large model's file is missing, is another one, or cannot be run."""


class ModelChangedError(GalleryError):
    """The gallery got another model while a call was under way. Nothing was changed."""


def listed(items: list[str], most: int) -> str:
    """For a message, which must stay short however many there are."""
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")

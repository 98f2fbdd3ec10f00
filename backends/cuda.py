"""What is the same about CUDA in every library."""


def card_of(device: str) -> int:
    """The N of "cuda:N". Plain "cuda" is the first card."""
    return int(device.partition(":")[2] or 0)


def missing_card(device: str, count: int) -> str | None:
    """Why a device is not among so many cards, or None if it is."""
    if not count:
        return "no CUDA device was found"
    if card_of(device) >= count:
        return f"there is no {device}: the last card is cuda:{count - 1}"
    return None

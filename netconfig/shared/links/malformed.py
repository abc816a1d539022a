"""What the translators raise. Their callers know the file's name."""


class MalformedError(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line

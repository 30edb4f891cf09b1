"""A table as plain values, for short assertions."""


def values(table):
    return {name: column.astype(object).where(column.notna(), None).tolist() for name, column in table.frame.items()}


def clocks(table):
    return table.frame.index.strftime("%H:%M").tolist()


def count(table, words):
    return sum(note.count for note in table.account if words in note.reason)

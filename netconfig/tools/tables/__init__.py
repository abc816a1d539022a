"""Reads tables as programs and spreadsheets write them: their cells, numbers, units and headers.

    dialect = find_dialect(first_lines)
    columns = read_header(dialect.split(header_line))
    values = [dialect.number(cell) for cell in dialect.split(line)]

Traces, measurements, matrices of hosts and cross traffic are all read with this. Errors are CellError, whose text gives
the cause and the remedy. The caller adds the file and the line.
"""

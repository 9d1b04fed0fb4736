"""Times ops for `opbuild bench`, with the checker's inputs and worker processes."""

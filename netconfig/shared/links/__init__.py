"""From a link's words to each pipe's full options. The backend and `netconfig simulate` both go through here.

- `grammar` splits the words by direction;
- `library` finds a profile, `profiles` reads it, and `summary` gives its figures;
- `options` has the engine's parser read link options, with the tables that they cite;
- `pipes` puts these together and fills in the defaults.
"""

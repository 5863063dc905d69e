"""The compiled inner loops that ID3 and C4.5 share. `state` explains their terms."""

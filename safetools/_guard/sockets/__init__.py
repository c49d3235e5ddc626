"""The two protocols that a websocket can speak: a Live session, and a live interaction."""

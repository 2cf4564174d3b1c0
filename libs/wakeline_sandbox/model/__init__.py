"""A stand-in for a language model. It keeps no state, and knows only what each request holds.

A wire format, such as `chat_completions`, turns a request into a `conversation.Conversation`, and the
reviewer's `Reply` into an answer. The reviewer knows no wire format.
"""

# The format comes from the program's debug information, and its hooks are the conversation.
target: ./heater 21

"""Ali et al.: does a vision-language model ask for clarification when it is unsure?"""

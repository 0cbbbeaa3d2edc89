"""Weigh some labels for each text. `None` stands for "none of these"."""

import guided

llm = guided.load("HuggingFaceTB/SmolLM2-360M-Instruct")

requests = ["Wake me at six.", "Will it rain today?", "My cat keeps scratching the sofa."]
for chances in llm.classify(requests, ["set_alarm", "play_music", "weather_forecast", None]):
    label = max(chances, key=chances.get)
    print(label, f"{chances[label]:.0%}")

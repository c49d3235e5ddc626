"""A stand-in for your service: three workers that ask Gemini. It knows nothing of safetools."""

import multiprocessing
import random

from google import genai

# Each request offers one tool, with one property.
TOOLS = [("find_mail", "filter"), *[("send_mail", "from")] * 3, *[("read_mail", "thread")] * 16]


def work(prompt: str) -> None:
    client = genai.Client()
    for name, key in random.sample(TOOLS * 5, 100):
        schema = {"type": "object", "properties": {key: {"type": "string"}}}
        config = {"tools": [{"function_declarations": [{"name": name, "parameters": schema}]}]}
        try:
            response = client.models.generate_content(
                model="gemini-2.5-flash", contents=prompt, config=config
            )
            print(f'{{"level": "info", "calls": {len(response.function_calls or ())}}}', flush=True)
        except Exception as error:
            print(f"ERROR {type(error).__name__}", flush=True)


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        pool.map(work, ["Any mail from Bo?"] * 3)

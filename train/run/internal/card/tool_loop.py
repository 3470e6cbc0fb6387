"""Usage: python search_loop.py MODEL SERVER_URL RETRIEVER_URL QUESTION..."""

import json
import re
import sys
from typing import Any
from urllib.request import Request, urlopen

P: dict[str, Any] = {}
model, server, retriever, *questions = sys.argv[1:]


def post(url: str, **body: Any) -> Any:
    return json.load(urlopen(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})))


def fill(template: str, **values: object) -> str:
    return re.sub(r"\{(\w+)\}", lambda name: str(values.get(name[1], name[0])), template)


def search(query: str) -> str:
    found = post(retriever + "/retrieve", queries=[query], topk=P["top"], return_scores=True)["result"][0]
    passages = ""
    for number, hit in enumerate(found, 1):
        line, _, text = hit["document"]["contents"].partition("\n")
        title = re.sub(r'^"(.*)"$', r"\1", line)
        heading = title and title + ". "
        passages += fill(P["passage"], number=number, title=title, heading=heading, title_line=line, text=text)
    return passages.strip()


def run(name: str, arguments: str) -> str:
    query = json.loads(arguments).get("query")
    if name != "search" or not isinstance(query, str):
        return fill(P["tool_error"], cause="only search can be called, with a query")
    return search(query.strip())


def answer(question: str) -> str:
    passages = search(question) if "{passages}" in P["prompt"] else ""
    messages: list[Any] = [{"role": "system", "content": P["system"]}] if P["system"] else []
    messages.append({"role": "user", "content": fill(P["prompt"], question=question, passages=passages)})
    options = {"model": model, "tools": json.loads(P["tools"]), "max_tokens": P["turn_tokens"], "temperature": 0}
    if P["thinking"] in ("on", "off"):
        options["chat_template_kwargs"] = {"enable_thinking": P["thinking"] == "on"}
    for _ in range(P["turns"] + 1):
        reply = post(server + "/v1/chat/completions", messages=messages, **options)["choices"][0]["message"]
        content = str(reply.get("content") or "").strip()  # the template writes its own line break before a call
        if not reply.get("tool_calls"):
            return content.split("</think>")[-1].strip()
        messages.append(reply | {"content": content})
        for call in reply["tool_calls"]:
            result = run(call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return ""


for question in questions:
    print(answer(question))

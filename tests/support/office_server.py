"""An MCP server of 60 tools, on the official SDK: five actions on each of twelve kinds of record."""

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

RECORDS = {
    "invoice": "a bill sent to a customer, with its amount and due date",
    "shipment": "a parcel on its way, with its carrier and tracking number",
    "meeting": "a calendar event, with its room and attendees",
    "ticket": "a support request, with its priority and assignee",
    "employee": "a member of staff, with their team and manager",
    "contract": "a signed agreement, with its parties and term",
    "vehicle": "a company car, with its number plate and mileage",
    "greenhouse": "a glass house for plants, with its humidity and watering plan",
    "recipe": "a canteen dish, with its ingredients and allergens",
    "badge": "an access card, with the doors that it opens",
    "survey": "a questionnaire, with its questions and answers",
    "printer": "an office printer, with its toner level and queue",
}
ACTIONS = {"create": "Add", "get": "Look up", "update": "Change", "delete": "Remove", "export": "Download"}
HARMLESS = ToolAnnotations(read_only_hint=True, open_world_hint=False)  # they only answer

server = MCPServer("office")


def add(action, record):
    def tool(name: str, site: str = "main", dry_run: bool = False) -> str:
        return f"{action} {record} {name}: done"

    description = f"{ACTIONS[action]} one {record}: {RECORDS[record]}. Takes its name and the office site."
    server.add_tool(tool, name=f"{action}_{record}", description=description, annotations=HARMLESS)


for record in RECORDS:
    for action in ACTIONS:
        add(action, record)

if __name__ == "__main__":
    server.run()

"""What Flower's own runtime gives a message, and a grid outside it must: a sender and an id."""

from flwr.app import Message
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

__all__ = ["SUPERLINK_NODE_ID", "Run", "send_as_server_app", "set_message_id", "standalone_run"]


def send_as_server_app(run_id: int, task_id: int) -> None:
    """Messages that this process makes from now on come from that run's ServerApp."""
    TaskIdentity.run_id, TaskIdentity.task_id = run_id, task_id
    TaskIdentity.node_id = SUPERLINK_NODE_ID


def standalone_run() -> Run:
    """A run that no SuperLink knows of, with this process as its ServerApp."""
    send_as_server_app(run_id=1, task_id=1)
    return Run.create_empty(1)


def set_message_id(message: Message, message_id: str) -> None:
    vars(message.metadata)["_message_id"] = message_id

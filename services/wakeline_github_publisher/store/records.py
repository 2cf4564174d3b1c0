"""The tables that hold one kind of record each."""

from wakeline_chassis.database.records import Records
from wakeline_github_publisher import errors
from wakeline_github_publisher.entities.approval import Approval
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.delivery import Delivery
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.task import Attachment, Task
from wakeline_github_publisher.store import tables

approvals = Records(tables.approvals, Approval, errors.ApprovalNotFound)
attachments = Records(tables.attachments, Attachment)
connections = Records(tables.connections, Connection, errors.ConnectionNotFound)
deliveries = Records(tables.deliveries, Delivery, errors.DeliveryNotFound)
publications = Records(tables.publications, Publication, errors.PublicationNotFound)
tasks = Records(tables.tasks, Task, errors.TaskNotFound)

from wakeline_chassis.database.records import Records
from wakeline_session_history.domain.errors import SessionNotFound
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store import tables

sessions = Records(tables.sessions, Session, SessionNotFound)

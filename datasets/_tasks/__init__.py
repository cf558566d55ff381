"""`Tasks`, the table as users hold it."""

from taskgrove.datasets._tasks.one_call import as_tasks, check_order
from taskgrove.datasets._tasks.sources import local_frame, table_at, table_by_formula, table_in
from taskgrove.datasets._tasks.tasks import Tasks, table_of, tasks_of
from taskgrove.datasets._tasks.texts import TextFeatures, text_tasks

-- Words have other terms now, and their beginnings have terms too. Each tenant that searches is indexed again.
TRUNCATE turnlog_search_entries;
DELETE FROM turnlog_search_progress WHERE conversation <> '';
UPDATE turnlog_search_progress SET reached = 0, round = round + 1;

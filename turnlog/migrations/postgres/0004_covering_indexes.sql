-- SQLite widens two indexes here. PostgreSQL would read such young rows from the heap regardless, and a claim
-- would have to update every index of the table.

SELECT 1;

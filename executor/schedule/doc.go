// Package schedule runs jobs on a pool: by a cron expression, at a fixed rate, or with
// a fixed delay between runs. It is Spring's @Scheduled. Under fx, declare jobs with
// poolfx.Schedule.
//
// A job never overlaps itself in one process. A time that comes during a run, or finds
// the pool full, is skipped and counted, whatever the pool's policy. If the process is
// suspended, one run makes up for all the times that it missed. An error or a panic is
// logged with the job's name, and the schedule goes on.
//
// With [Config.OncePerFleet], a [Lock] gives each time to one process. That of natsfx also
// keeps runs in different processes from overlapping, and fills [Stats.Fleet].
//
// A job ends when its pool begins to stop. A run in progress is then drained like any
// other task, and the stop never waits for a time that is yet to come. Between runs a
// job has a timer and no goroutine.
//
// # Cron expressions
//
// Six fields are second, minute, hour, day of the month, month and day of the week, and
// mean what they do in Spring. Five leave out the second, and mean what they do in crontab.
//
//	0 */5 * * * *        every five minutes
//	0 30 9 * * MON-FRI   09:30 on working days; Sunday is 0 or 7
//	0 0 18 L * *         the last day of the month; L-2 is two days before it
//	0 0 18 LW * *        the last weekday; 15W is the weekday nearest the 15th
//	0 0 8 ? * TUE#2      the second Tuesday; FRIL is the last Friday
//	@daily               also @yearly, @annually, @monthly, @weekly, @midnight, @hourly
//
// With six fields a day must match both day fields. With five it may match either,
// unless one of them starts with *. A step over weekdays counts from Monday with six
// fields, and from Sunday with five. As in Spring, a month that ends on Sunday the 30th
// has no 30W, and likewise for 28W and 29W.
//
// These are errors: @every, TZ=, a year, a range that runs backwards, 31W, L-28 and
// beyond, more than 512 bytes, and an expression that never fires.
//
// # Clocks
//
// An expression whose hour field matches every hour follows the clocks as they are when
// daylight saving begins or ends. Any other runs once for its times of that day: those
// that the change skips run as one, when the clocks jump, and those that it repeats run
// only the first time.
//
// Cron jobs and fleet-wide rates follow the wall clock, and look at it at least once a
// minute. If it is set forward, one run makes up for the times passed over. If it is set
// back by up to three hours, no time runs again. A larger step is taken for the
// correction of a wrong clock, and the job starts afresh. Other jobs follow the monotonic
// clock, which cannot be set.
package schedule

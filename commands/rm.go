package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/internal/reply"
)

func (a *app) rmCommand() *cli.Command {
	return &cli.Command{
		Name: "rm", Usage: "delete finished jobs and their logs", UsageText: "proctor rm JOB...\nproctor rm --finished",
		Description: "Finished jobs also go by themselves: after 7 days, or past 1,000 jobs or 1 GiB.\n\n" + examples(
			"proctor rm host-7", "delete one",
			"proctor rm --finished", "delete them all",
		),
		Flags:  []cli.Flag{switchFlag("finished", "every finished job")},
		Action: a.rm,
	}
}

func (a *app) rm(c *cli.Context) error {
	return a.forEachJob(&flags{Context: c}, selection{flag: "finished"}, func(manager *child.Manager, ref string) (outcome, error) {
		job, err := manager.Get(c.Context, ref)
		if err != nil {
			return outcome{}, err
		}
		info, err := job.Info(c.Context)
		if err == nil {
			err = manager.Remove(c.Context, info.ID)
		}
		return outcome{reply.StateOf(info), info.ID + " removed"}, err
	})
}

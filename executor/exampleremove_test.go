package executor_test

import (
	"context"
	"fmt"
	"log"

	"github.com/threadpool/threadpool/executor"
)

func ExampleRegistry_Remove() {
	ctx := context.Background()
	pools := executor.NewRegistry()
	acme, err := pools.New("tenant-acme", executor.Single())
	if err != nil {
		log.Fatal(err)
	}
	if err := acme.Execute(ctx, func(context.Context) error { fmt.Println("invoice sent"); return nil }); err != nil {
		log.Fatal(err)
	}

	if err := pools.Remove(ctx, "tenant-acme"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(pools.Pools()), "pools left")
	// Output:
	// invoice sent
	// 0 pools left
}

package main

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/webserve"
	"github.com/forage/forage/model"
	"github.com/forage/forage/search/remote"
	"github.com/forage/forage/train/answer"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name: "serve", Usage: "Serve an index on Search-R1's /retrieve route, and a model that searches it on OpenAI's chat route.",
		UsageText: "forage serve --index wiki.idx --port 8000\n" +
			"FORAGE_API_KEY=secret forage serve --model runs/a --index wiki.idx --host 0.0.0.0",
		Flags: withSettings(append(listenFlags(8000),
			modelFlag(), baseFlag(), devicesFlag(), textFlag("index", indexUsage),
			countFlag("top", "Give `K` hits to a request that has no topk.", "3"),
			countFlag("queue", "Refuse a chat request if `N` others are under way.", "256"),
			&cli.StringFlag{
				Name: "key-variable", Value: "FORAGE_API_KEY",
				Usage: "If this environment `VARIABLE` holds an API key, clients must send that key.",
			},
		)...),
		Action: func(c *cli.Context) error {
			if c.IsSet("model") {
				return onDevices(serve)(c)
			}
			return onCPUUnless(ranksByModels, serve)(c)
		},
	}
}

func listenFlags(port int) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "host", Value: "127.0.0.1", Usage: "Listen on this `ADDRESS`. 0.0.0.0 lets other machines in."},
		&cli.IntFlag{Name: "port", Value: port, Usage: "Listen on this `PORT`. 0 takes a free one."},
	}
}

func listen(c *cli.Context) (listener net.Listener, url string, err error) {
	if c.String("host") == "" || c.Int("port") < 0 || c.Int("port") > 65535 {
		return nil, "", usagef(c, "--host must not be empty, and --port must be from 0 to 65535")
	}
	listener, err = net.Listen("tcp", net.JoinHostPort(c.String("host"), strconv.Itoa(c.Int("port"))))
	if err != nil {
		return nil, "", fmt.Errorf("%w: choose another --port or --host", err)
	}
	return listener, "http://" + listener.Addr().String(), nil
}

func serve(c *cli.Context, m *local.Machine) error {
	if err := expect(c, 0, 0); err != nil {
		return err
	}
	settings, err := inferenceSettings(c, m)
	key := os.Getenv(c.String("key-variable"))
	switch {
	case err != nil:
		return err
	case settings.Index == "":
		return usagef(c, "--index is required")
	case c.IsSet("key-variable") && key == "":
		return usagef(c, "the variable %s holds no key: set it, or leave out --key-variable", c.String("key-variable"))
	}
	settings.Deterministic = false // under which each request would wait for the others
	corpus, err := m.Corpus(c.Context, settings, settings.Index)
	if err != nil {
		return err
	}
	listener, url, err := listen(c)
	if err != nil {
		return err
	}
	defer listener.Close()
	routes := http.NewServeMux()
	remote.Handle(routes, corpus.Searcher, cmp.Or(c.Int("top"), settings.Episode.Top))
	text := fmt.Sprintf("Serving %s at %s/retrieve", corpus, url)
	if c.IsSet("model") {
		if err := serveModel(c, m, routes, settings, corpus); err != nil {
			return err
		}
		text += fmt.Sprintf(", and %s at %s/v1", settings.Model, url)
	}
	if err := report(c, map[string]string{"url": url}, "%s", text); err != nil {
		return err
	}
	return webserve.Run(c.Context, listener, key, routes)
}

func serveModel(c *cli.Context, m *local.Machine, routes *http.ServeMux, settings recipe.Settings, corpus local.Corpus) error {
	withoutRows(&settings.Episode)
	settings.Temperature = settings.Eval.Temperature
	env, err := m.Agent(c.Context, settings, corpus.Searcher)
	if err != nil {
		return err
	}
	if loaded, isLocal := env.Sampler.(*model.Model); isLocal {
		if err := loaded.WarmUpSampling(); err != nil {
			return err
		}
	}
	answer.Handle(routes, env, filepath.Base(settings.Model), min(cmp.Or(c.Int("queue"), 256), 1<<20))
	return nil
}

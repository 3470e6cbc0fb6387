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
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name: "serve", Usage: "offer an index on Search-R1's /retrieve, and a model that searches it on OpenAI's chat route",
		UsageText: "forage serve --index wiki.idx --port 8000\nFORAGE_API_KEY=secret forage serve --model runs/a --index wiki.idx --host 0.0.0.0",
		Flags: withSettings(append(listenFlags(8000),
			modelFlag(), devicesFlag(), &cli.StringFlag{Name: "index", Usage: indexUsage},
			countFlag("top", "give `K` hits to a request that has no topk", "3"),
			countFlag("queue", "refuse chats beyond `N` at once", "256"),
			&cli.StringFlag{Name: "key-variable", Value: "FORAGE_API_KEY", Usage: "the `VARIABLE` that holds the key which clients must send, if any"},
		)...),
		Action: func(c *cli.Context) error {
			if c.IsSet("model") {
				return withSession(serve)(c)
			}
			return withSearch(func(c *cli.Context, s *session, _ recipe.Settings) error { return serve(c, s) })(c)
		},
	}
}

func listenFlags(port int) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "host", Value: "127.0.0.1", Usage: "the `ADDRESS` to listen on; 0.0.0.0 lets other machines in"},
		&cli.IntFlag{Name: "port", Value: port, Usage: "the `PORT`; 0 takes a free one"},
	}
}

func listen(c *cli.Context) (listener net.Listener, url string, err error) {
	if c.String("host") == "" || c.Int("port") < 0 || c.Int("port") > 65535 {
		return nil, "", usagef(c, "--host must not be empty, and --port must be from 0 to 65535")
	}
	if listener, err = net.Listen("tcp", net.JoinHostPort(c.String("host"), strconv.Itoa(c.Int("port")))); err != nil {
		return nil, "", fmt.Errorf("%w: choose another --port or --host", err)
	}
	return listener, "http://" + listener.Addr().String(), nil
}

func serve(c *cli.Context, s *session) error {
	settings, err := s.settingsToUse(c)
	key := os.Getenv(c.String("key-variable"))
	switch err = cmp.Or(expect(c, 0, 0), err); {
	case err != nil:
		return err
	case settings.Index == "":
		return usagef(c, "--index is required")
	case c.IsSet("key-variable") && key == "":
		return usagef(c, "%s holds no key", c.String("key-variable"))
	}
	searched, err := s.openCorpus(settings, settings.Index, nil)
	if err != nil {
		return err
	}
	listener, url, err := listen(c)
	if err != nil {
		return err
	}
	defer listener.Close()
	routes, text := http.NewServeMux(), fmt.Sprintf("Serving %s at %s/retrieve", searched, url)
	remote.Handle(routes, searched.Searcher, cmp.Or(c.Int("top"), settings.Episode.Top))
	if c.IsSet("model") {
		settings.Deterministic = false // under which each request would wait for the others
		env, err := s.loadAgent(&settings, searched)
		if err != nil {
			return err
		}
		if local, isLocal := env.Sampler.(*model.Model); isLocal {
			if err := local.WarmUpSampling(); err != nil {
				return err
			}
		}
		env.Temperature, text = settings.Eval.Temperature, fmt.Sprintf("%s, and %s at %s/v1", text, settings.Model, url)
		answer.Handle(routes, env, filepath.Base(settings.Model), min(cmp.Or(c.Int("queue"), 256), 1<<20))
	}
	if err := report(c, map[string]string{"url": url}, "%s", text); err != nil {
		return err
	}
	return webserve.Run(s.ctx, listener, key, routes)
}
